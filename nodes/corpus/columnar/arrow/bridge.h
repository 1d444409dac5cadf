#pragma once

// Arrow reports a failure as a status, and the program as an exception. A Bridge carries the program's exceptions
// through Arrow's code, and turns Arrow's own failures into exceptions.

#include <arrow/result.h>
#include <parquet/exception.h>

#include <exception>

#include "nodes/corpus/columnar/plugin.h"

namespace flowtrain::columnar {

/// The metadata that marks a column of strings as holding JSON text.
inline constexpr const char* encoding_key = "flowtrain:encoding";
inline constexpr const char* json_encoding = "json";

inline void check(const arrow::Status& status) {
  if (!status.ok()) throw Damaged(status.message());
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

class Bridge {
 public:
  /// Runs the program's code for Arrow. What that throws becomes a status, and is kept.
  template <class Work>
  arrow::Status call_back(const Work& work) {
    try {
      work();
      return arrow::Status::OK();
    } catch (...) {
      if (!kept_) kept_ = std::current_exception();
      return arrow::Status::IOError("stopped");
    }
  }

  /// Runs Arrow's code for the program. If that fails, it throws what was kept, or else Damaged.
  template <class Work>
  auto call(const Work& work) const {
    try {
      return work();
    } catch (const std::exception& error) {
      if (kept_) std::rethrow_exception(kept_);
      throw Damaged(error.what());
    }
  }

 private:
  std::exception_ptr kept_;
};

}  // namespace flowtrain::columnar
