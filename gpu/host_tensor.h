#pragma once

// Named tensors in host memory are the form in which weights and the optimizer's state are saved and loaded.

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "gpu/tensor.h"

namespace flowtrain::gpu {

/// A named f32 tensor in host memory.
struct HostTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> values;
  DType type = DType::f32;  ///< The type to store it in, which holds each of the values exactly.
};

/// A named tensor whose values are fetched a piece at a time, from a file or from other tensors. So no model need ever
/// be whole in f32.
struct LazyTensor {
  /// Fills `values` from the element `first` on. Both ends lie between rows. Any thread may call it.
  using Read = std::function<void(int64_t first, std::span<float> values)>;

  std::string name;
  std::vector<int64_t> shape;
  DType type = DType::f32;  ///< The type that it is stored in, or is to be.
  Read read;

  int64_t size() const;
  int64_t cols() const { return shape.empty() ? 1 : shape.back(); }
  /// Calls `visit` with all of the values, in order, in pieces of whole rows and of a few megabytes.
  void for_each_piece(const std::function<void(int64_t first, std::span<float> values)>& visit) const;
  HostTensor load() const;
};

/// A lazy tensor that owns these values.
LazyTensor lazy(HostTensor tensor);
/// Lazy tensors that read these, which must outlive them.
std::vector<LazyTensor> views_of(const std::vector<HostTensor>& tensors);
std::vector<HostTensor> load_all(const std::vector<LazyTensor>& tensors);

/// Finds the tensor called `name`. Throws, naming the tensor, when it is missing or has another shape.
const HostTensor& find_tensor(const std::vector<HostTensor>& tensors, const std::string& name,
                              const std::vector<int64_t>& shape);

const LazyTensor& find_tensor(const std::vector<LazyTensor>& tensors, const std::string& name,
                              const std::vector<int64_t>& shape);

/// All that a replica needs to go on training.
struct Snapshot {
  std::vector<HostTensor> weights;
  std::vector<HostTensor> optimizer;
  int64_t updates = 0;
};

/// A snapshot whose values are fetched a piece at a time, from a checkpoint's files or from the devices.
struct LazySnapshot {
  std::vector<LazyTensor> weights;
  std::vector<LazyTensor> optimizer;
  int64_t updates = 0;

  Snapshot load() const { return {load_all(weights), load_all(optimizer), updates}; }
};

/// A lazy snapshot that owns these values.
LazySnapshot lazy(Snapshot snapshot);

}  // namespace flowtrain::gpu
