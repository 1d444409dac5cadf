#pragma once

// Writes version 3 of GGUF, the one-file format of llama.cpp.

#include <string>
#include <vector>

#include "gpu/host_tensor.h"
#include "nodes/formats/export.h"

namespace flowtrain::gguf {

class Writer {
 public:
  /// `Value` is bool, uint32_t, float or std::string, or a vector of int32_t, float or std::string.
  template <class Value>
  void set(const std::string& key, const Value& value);

  /// Adds a tensor in its own type. i8 stands for Q8_0, whose rows must be multiples of `block` long.
  void add(gpu::LazyTensor tensor) { tensors_.push_back(std::move(tensor)); }

  ExportedFile file(std::string name) const;

  static constexpr int64_t block = 32;

 private:
  std::string settings_;
  uint64_t setting_count_ = 0;
  std::vector<gpu::LazyTensor> tensors_;
};

}  // namespace flowtrain::gguf
