#pragma once

// The one place that knows which back ends there are.

#include <memory>
#include <string>
#include <vector>

#include "gpu/backend.h"

namespace flowtrain {

/// What the job says about where and how to compute.
struct DeviceOptions {
  std::vector<std::string> names;  ///< `resources.devices`; empty for "auto".
  std::string precision = "fp32";
  int threads = 1;
};

/// What follows the colon in the train node's name. It starts no device, since `flowtrain graph` calls it too.
std::string device_label(const DeviceOptions& options);

/// A back end for each replica. `choices` comes from the checkpoint, or is empty at the first start; what is left in
/// it goes into the next checkpoint.
std::vector<std::unique_ptr<gpu::Backend>> make_backends(const DeviceOptions& options,
                                                         std::vector<std::string>& choices);

}  // namespace flowtrain
