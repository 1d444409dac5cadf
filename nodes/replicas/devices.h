#pragma once

// These functions choose and open the job's devices, and give what the log and the checkpoints say of them.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gpu/devices/open.h"
#include "nodes/replicas/device_options.h"

namespace flowtrain {

/// This process's devices, with "auto" decided. It starts no device, since `flowtrain graph` calls it too.
std::vector<gpu::Device> devices_of(const DeviceOptions& options);
/// What follows the colon in each train node's name. It starts no device, since `flowtrain graph` calls it too.
std::vector<std::string> device_labels(const DeviceOptions& options);

/// Logs what "auto" chose, and throws if a device cannot be had. It is quick, so call it before any long work.
void require_devices(const DeviceOptions& options);

/// A back end for each device. `choices` comes from the checkpoint, or is empty at the first start; what is left in
/// it goes into the next checkpoint. Every fast path is tried at each start. One that fails on any device of any
/// machine is off on all.
std::vector<std::unique_ptr<gpu::Backend>> make_backends(const DeviceOptions& options, const gpu::JobShapes& shapes,
                                                         std::vector<std::string>& choices);

/// Where this process's devices stand among all of the run's.
struct DeviceRange {
  int64_t first = 0;
  int64_t total = 1;
};
DeviceRange device_range_of(const DeviceOptions& options);

/// What a run will ask of its collectives, which NCCL's check then tries.
struct CollectiveUse {
  std::vector<gpu::Tensor> gradients;  ///< Each device's flat gradient, which the check borrows and leaves as zeros.
  bool has_owners = false;             ///< It reduces to owners, or gathers from them.
};

/// A collective for each back end: NCCL for GPUs, as a fast path, and else host memory.
std::vector<std::unique_ptr<gpu::Collective>> make_collectives(const DeviceOptions& options,
                                                               std::span<gpu::Backend* const> backends,
                                                               const CollectiveUse& use,
                                                               std::vector<std::string>& choices);

}  // namespace flowtrain
