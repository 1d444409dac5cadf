#pragma once

// The job's devices, with what the log and the checkpoints say of them.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gpu/devices.h"

namespace flowtrain {

/// What the job says about where and how to compute.
struct DeviceOptions {
  std::optional<gpu::Device> device;    ///< None for "auto".
  std::optional<gpu::DType> precision;  ///< Likewise.
  bool plain_kernels = false;
  int threads = 1;
};

/// What follows the colon in the train node's name. It starts no device, since `flowtrain graph` calls it too.
std::string device_label(const DeviceOptions& options);

/// Logs what "auto" chose, and throws if the device cannot be had. It is quick, so call it before any long work.
void require_devices(const DeviceOptions& options);

/// A back end for each replica. `choices` comes from the checkpoint, or is empty at the first start; what is left in
/// it goes into the next checkpoint. A fast path that was off stays off, so that a resume is exact.
std::vector<std::unique_ptr<gpu::Backend>> make_backends(const DeviceOptions& options, const gpu::JobShapes& shapes,
                                                         std::vector<std::string>& choices);

}  // namespace flowtrain
