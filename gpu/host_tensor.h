#pragma once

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

/// All that a replica needs to go on training.
struct Snapshot {
  std::vector<HostTensor> weights;
  std::vector<HostTensor> optimizer;
  int64_t updates = 0;
};

}  // namespace flowtrain::gpu
