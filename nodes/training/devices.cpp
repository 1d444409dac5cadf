#include "nodes/training/devices.h"

#include "gpu/cpu/cpu_backend.h"

namespace flowtrain {

std::string device_label(const DeviceOptions& /*options*/) { return "cpu"; }

std::vector<std::unique_ptr<gpu::Backend>> make_backends(const DeviceOptions& options,
                                                         std::vector<std::string>& /*choices*/) {
  std::vector<std::unique_ptr<gpu::Backend>> backends;
  backends.push_back(gpu::make_cpu_backend(options.threads));
  return backends;
}

}  // namespace flowtrain
