#pragma once

// A failure to write an optional output must not stop a run.

#include <atomic>
#include <exception>
#include <string>

#include "nodes/common/log.h"

namespace flowtrain {

/// Something that a run writes and can do without, such as TensorBoard's events. Thread-safe.
class SideOutput {
 public:
  explicit SideOutput(std::string name) : name_(std::move(name)) {}

  /// Calls `write`, and catches its failure. Only the first failure is logged, as a warning.
  template <class Write>
  void attempt(const Write& write) const {
    try {
      write();
    } catch (const std::exception& error) {
      if (!warned_.exchange(true)) log::warning("going on without " + name_ + ": " + error.what());
    }
  }

 private:
  std::string name_;
  mutable std::atomic<bool> warned_ = false;
};

}  // namespace flowtrain
