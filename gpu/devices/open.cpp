#include "gpu/devices/open.h"

#include <fmt/core.h>

#include <algorithm>

#include "gpu/cpu/cpu_backend.h"
#include "gpu/devices/cuda_loader.h"

namespace flowtrain::gpu {
namespace {

constexpr int oldest_capability = 75;

std::vector<std::string> checks_for(const OpenOptions& options, DType type) {
  std::vector<std::string> checks = options.plain_kernels ? std::vector<std::string>{} : fast_paths_for(type);
  std::erase_if(checks, [&](const std::string& name) {
    return (name == "cudnn" && !may_use_cudnn(options.shapes)) || std::ranges::count(options.turned_off, name) > 0;
  });

  return checks;
}

DType type_for(int index, const OpenOptions& options) {
  const GpuInfo gpu = usable_gpu(index);
  const DType type = options.type.value_or(best_type(gpu));
  if (type == DType::bf16 && best_type(gpu) != DType::bf16) {
    throw std::runtime_error(fmt::format("the {} is sm_{}, and bf16 needs sm_80", gpu.name, gpu.capability));
  }

  return type;
}

}  // namespace

AutomaticChoice choose_devices() {
  if (!may_have_gpu()) return {};
  try {
    const std::vector<GpuInfo> gpus = cuda_plugin().gpus();
    if (gpus.empty()) return {};
    AutomaticChoice choice{.devices = {}};
    for (int index = 0; index < std::ssize(gpus); ++index) {
      if (gpus[index].capability >= oldest_capability && gpus[index].lack.empty()) choice.devices.push_back({index});
    }
    if (choice.devices.empty()) usable_gpu(0);  // It says why not.
    return choice;
  } catch (const std::runtime_error& error) {
    return {.unusable = error.what()};
  }
}

GpuInfo usable_gpu(int index) {
  const std::vector<GpuInfo> gpus = cuda_plugin().gpus();
  if (gpus.empty()) throw std::runtime_error("the NVIDIA driver shows no GPU");
  if (index >= std::ssize(gpus)) {
    throw std::runtime_error(fmt::format("there is no such GPU: the last is cuda:{}", gpus.size() - 1));
  }
  const GpuInfo& gpu = gpus[index];
  if (gpu.capability < oldest_capability) {
    throw std::runtime_error(fmt::format("the GPU is too old: the {} is sm_{}, and flowtrain needs sm_{}", gpu.name,
                                         gpu.capability, oldest_capability));
  }
  if (!gpu.lack.empty()) throw std::runtime_error(gpu.lack);
  return gpu;
}

bool may_use_cudnn(const JobShapes& job, std::optional<int> capability) {
  if (job.recurrent() || job.length < CudaOptions{}.cudnn_min_length || job.attention_dropout) return false;
  const int64_t head_dim = job.head_dim != 0 ? job.head_dim : job.dim / job.heads;
  const int major = capability.value_or(90) / 10;
  // Only these chips have a deterministic backward pass for mixed lengths, or for wide heads.
  const bool dense = job.equal_lengths && job.length % 128 == 0;
  return head_dim % 8 == 0 && (major == 9 || major == 10 || (dense && head_dim <= 128));
}

DType best_type(const GpuInfo& gpu) { return gpu.capability >= 80 ? DType::bf16 : DType::f32; }

std::vector<std::string> fast_paths_for(DType type) {
  std::vector<std::string> names;
  for (const FastPath& path : fast_paths) {
    if (path.flag != &FastPaths::cudnn || type == DType::bf16) names.emplace_back(path.name);
  }
  return names;
}

std::vector<CheckResult> check_device(const OpenOptions& options) {
  if (!options.device.gpu) return {};
  ProbeRequest request{*options.device.gpu, type_for(*options.device.gpu, options), options.shapes};
  request.checks = checks_for(options, request.type);
  request.checks.emplace(request.checks.begin(), plain_check);
  const std::vector<CheckResult> verdicts = run_probe(request);
  if (!verdicts.front().passed) {
    throw std::runtime_error("its plain kernels failed their check against the CPU: " + verdicts.front().detail);
  }
  return {verdicts.begin() + 1, verdicts.end()};
}

std::unique_ptr<Backend> open_device(const OpenOptions& options) {
  if (!options.device.gpu) return make_cpu_backend(options.threads, options.type.value_or(DType::f32));
  CudaOptions chosen{
      .device = *options.device.gpu, .type = type_for(*options.device.gpu, options), .notice = options.notice};
  for (const std::string& name : checks_for(options, chosen.type))
    chosen.fast.*std::ranges::find(fast_paths, name, &FastPath::name)->flag = true;
  return cuda_plugin().open(chosen);
}

}  // namespace flowtrain::gpu
