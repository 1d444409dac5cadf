#pragma once

// These options are what a job says about where and how to compute. They are apart from devices.h so that a job needs
// no back end.

#include <optional>
#include <vector>

#include "gpu/collective/machines.h"
#include "gpu/devices/device.h"
#include "gpu/tensor.h"

namespace flowtrain {

struct DeviceOptions {
  std::vector<gpu::Device> devices;     ///< This process's devices: CPUs alone, or distinct GPUs. None for "auto".
  std::optional<gpu::DType> precision;  ///< None for "auto".
  bool plain_kernels = false;
  std::optional<bool> shard;  ///< Whether the devices divide the masters and the optimizer's state. None for "auto".
  bool narrow_sums = false;   ///< Gradients are summed in bf16.
  int threads = 1;            ///< The CPU devices divide these threads among them.
  double timeout = 300;       ///< In seconds.
  gpu::Machines* machines = &gpu::one_machine();
};

}  // namespace flowtrain
