#pragma once

// Checks a GPU from a child process, flowtrain-probe, because a kernel that faults spoils its process's CUDA context
// and one that hangs never gives it back.

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/check/op_table.h"
#include "gpu/cuda/plugin.h"

namespace flowtrain::gpu {

/// The check of the plain path against the CPU. Each other check is of a fast path against its twin.
constexpr std::string_view plain_check = "plain";

struct FastPath {
  std::string_view name;  ///< The path's name as a check, and in state.json.
  bool FastPaths::* flag;
  std::array<std::string_view, 4> ops;  ///< The ops that show whether the path works.
};

constexpr std::array<FastPath, 3> fast_paths{
    {{"upload_stream", &FastPaths::upload_stream, {"embed"}},
     {"cublaslt", &FastPaths::cublaslt, {"linear", "linear_xent", "lora", "narrow_weights"}},
     {"cudnn", &FastPaths::cudnn, {"attention"}}}};

struct ProbeRequest {
  int device = 0;
  DType type = DType::f32;
  std::optional<JobShapes> shapes;  ///< Without them, fast paths are checked on the op table.
  std::vector<std::string> checks;

  std::vector<std::string> to_arguments() const;
  static ProbeRequest from_arguments(const std::vector<std::string>& arguments);
};

/// The child ends each check with a line that starts with one of these, and exits after a failure.
constexpr std::string_view passed_mark = "@passed ";
constexpr std::string_view unused_mark = "@unused ";
constexpr std::string_view failed_mark = "@failed ";

struct CheckResult {
  std::string check;
  bool passed = false;
  std::string detail;
  bool unused = false;  ///< The path declines the job's batches, so it is not worth its memory.
};

/// A verdict for each check, in order. A check that errs, crashes, differs or outlasts its time limit fails alone,
/// except that nothing follows a failed `plain_check`. The limit is FLOWTRAIN_CHECK_SECONDS, or two minutes.
std::vector<CheckResult> run_probe(ProbeRequest request);

}  // namespace flowtrain::gpu
