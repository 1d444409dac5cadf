#pragma once

// Chooses a device and opens it. Check a GPU first with `check_device`, so that it keeps only the fast paths that pass.

#include <optional>
#include <string>
#include <string_view>

#include "gpu/devices/device.h"
#include "gpu/devices/probe.h"

namespace flowtrain::gpu {

struct AutomaticChoice {
  std::vector<Device> devices{Device{}};
  std::string unusable;  ///< Why a GPU that the machine seems to have was passed over, or empty.
};

/// The usable GPUs, or else the CPU. It starts no work on either.
AutomaticChoice choose_devices();

/// Throws, naming the cause, unless this GPU exists and is new enough.
GpuInfo usable_gpu(int index);
DType best_type(const GpuInfo& gpu);
/// Whether cuDNN's attention is expected to take the job's batches, on a GPU of this capability or else on the best.
/// `check_device` has the last word.
bool may_use_cudnn(const JobShapes& job, std::optional<int> capability = std::nullopt);
/// The fast paths that there are for a type.
std::vector<std::string> fast_paths_for(DType type);

struct OpenOptions {
  Device device;
  int threads = 1;
  std::optional<DType> type;  ///< None for the device's best.
  JobShapes shapes;
  bool plain_kernels = false;
  std::vector<std::string> turned_off;  ///< Fast paths that are not to be tried.
  std::function<void(const std::string&)> notice;
};

/// Checks a GPU, and returns a verdict for each fast path that it could use; a CPU has none. Throws when the device
/// cannot be had, or its plain path is wrong.
std::vector<CheckResult> check_device(const OpenOptions& options);
/// Opens the device, with each fast path that it could use and that is not turned off. It runs no check, so put those
/// that `check_device` found wrong or unused in `options.turned_off`.
std::unique_ptr<Backend> open_device(const OpenOptions& options);

}  // namespace flowtrain::gpu
