#pragma once

// Named tensors in host memory are the form in which weights and the optimizer's state are saved and loaded.

#include <cstdint>
#include <string>
#include <vector>

namespace flowtrain::gpu {

/// A named f32 tensor in host memory.
struct HostTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> values;
};

/// Finds the tensor called `name`. Throws, naming the tensor, when it is missing or has another shape.
const HostTensor& find_tensor(const std::vector<HostTensor>& tensors, const std::string& name,
                              const std::vector<int64_t>& shape);

/// All that a replica needs to go on training.
struct Snapshot {
  std::vector<HostTensor> weights;
  std::vector<HostTensor> optimizer;
  int64_t updates = 0;
};

}  // namespace flowtrain::gpu
