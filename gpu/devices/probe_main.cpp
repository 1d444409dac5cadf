// flowtrain-probe: the child process of probe.h.

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include "gpu/check/compare.h"
#include "gpu/cpu/cpu_backend.h"
#include "gpu/devices/cuda_loader.h"
#include "gpu/devices/probe.h"

namespace flowtrain::gpu {
namespace {

struct CaseCounts {
  int cases = 0;
  double largest_error = 0;

  void add(double error) {
    ++cases;
    largest_error = std::max(largest_error, error);
  }
};

CaseCounts check_plain(const ProbeRequest& request) {
  const auto cpu = make_cpu_backend(1);
  CaseCounts tally;
  for (const DType type : {DType::f32, DType::bf16}) {
    const auto gpu = cuda_plugin().open({.device = request.device, .type = type, .widening_bytes = 1});
    for (const Comparison& comparison : all_comparisons()) {
      if (!request.shapes || request.shapes->uses(comparison.op, comparison.feature))
        tally.add(compare(comparison, *gpu, *cpu));
    }
    if (type == request.type) break;
  }
  return tally;
}

CaseCounts check_fast(const ProbeRequest& request, const FastPath& path) {
  CudaOptions options{.device = request.device, .type = request.type};
  if (!request.shapes) options.cudnn_min_length = 1;
  const auto twin = cuda_plugin().open(options);
  options.fast.*path.flag = true;
  const auto fast = cuda_plugin().open(options);
  CaseCounts tally;
  for (const Comparison& comparison : comparisons(request.shapes ? cases_for(*request.shapes) : op_table())) {
    if (std::ranges::count(path.ops, comparison.op) > 0) tally.add(compare(comparison, *fast, *twin));
  }
  return tally;
}

/// Why cuDNN would leave the job's batches to our own attention, or nothing.
std::string cudnn_objection(const ProbeRequest& request, const JobShapes& shapes) {
  std::string objection;
  const auto notice = [&](const std::string& text) { objection = text.substr(0, text.find('\n')); };
  run_case(
      *cuda_plugin().open({.device = request.device, .type = request.type, .fast = {.cudnn = true}, .notice = notice}),
      typical_attention(shapes));
  return objection;
}

void run_checks(const ProbeRequest& request) {
  for (const std::string& check : request.checks) {
    const auto* path = std::ranges::find(fast_paths, check, &FastPath::name);
    if (const std::string objection =
            check == "cudnn" && request.shapes ? cudnn_objection(request, *request.shapes) : "";
        !objection.empty()) {
      fmt::print("\n{}{}\n", unused_mark, objection);
      std::fflush(stdout);
      continue;
    }
    const CaseCounts tally = path == fast_paths.end() ? check_plain(request) : check_fast(request, *path);
    fmt::print("\n{}{} cases, largest relative error {:.1e}\n", passed_mark, tally.cases, tally.largest_error);
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace flowtrain::gpu

int main(int argc, char** argv) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  try {
    flowtrain::gpu::run_checks(flowtrain::gpu::ProbeRequest::from_arguments({argv + 1, argv + argc}));
    return 0;
  } catch (const std::exception& error) {
    std::cout << "\n" << flowtrain::gpu::failed_mark;
    for (const char letter : std::string_view(error.what())) std::cout << (letter == '\n' ? ' ' : letter);
    std::cout << "\n";
    return 1;
  }
}
