#include <fmt/core.h>

#include <thread>

#include "gpu/cpu/cpu_backend.h"
#include "gpu/devices/cuda_loader.h"
#include "gpu/devices/open.h"
#include "graph/drawing.h"
#include "nodes/common/errors.h"
#include "nodes/corpus/columnar/loader.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {
namespace {

/// Returns whether the GPU can train.
bool examine(int index, const gpu::GpuInfo& info) {
  print(fmt::format("cuda:{}: {}, sm_{}, {}\n", index, info.name, info.capability, graph::format_bytes(info.memory)));
  try {
    gpu::usable_gpu(index);
  } catch (const std::runtime_error& error) {
    print(fmt::format("  {}\n", error.what()));
    return false;
  }
  gpu::ProbeRequest request{.device = index, .type = gpu::best_type(info)};
  request.checks = gpu::fast_paths_for(request.type);
  request.checks.emplace(request.checks.begin(), gpu::plain_check);
  const std::vector<gpu::CheckResult> verdicts = gpu::run_probe(request);
  for (const gpu::CheckResult& verdict : verdicts) {
    print(fmt::format("  {:14} {:7} {}\n", verdict.check, verdict.passed ? "ok" : "FAILED", verdict.detail));
  }
  return verdicts.front().passed;
}

}  // namespace

int doctor_command() {
  print("flowtrain " FLOWTRAIN_VERSION "\n");
  print(fmt::format("cpu: {} cores, {}\n", std::thread::hardware_concurrency(), gpu::cpu_libraries()));
  try {
    print(fmt::format("Parquet and Arrow files: Apache Arrow {}\n", arrow_plugin("Reading Parquet").version()));
  } catch (const UsageError& error) {
    print(fmt::format("{}\n", error.what()));
  }
  std::vector<gpu::GpuInfo> gpus;
  try {
    if (gpu::may_have_gpu()) {
      for (const std::string& version : gpu::cuda_plugin().versions()) print(version + "\n");
      gpus = gpu::cuda_plugin().gpus();
    }
  } catch (const std::runtime_error& error) {
    print(fmt::format("No GPU can be used: {}.\n", error.what()));
    return 1;
  }
  if (gpus.empty()) print("There is no NVIDIA GPU, so flowtrain trains on the CPU.\n");
  bool all_train = true;
  for (size_t index = 0; index < gpus.size(); ++index) all_train &= examine(static_cast<int>(index), gpus[index]);
  return all_train ? 0 : 1;
}

}  // namespace flowtrain
