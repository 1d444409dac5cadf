#pragma once

// Runs the same computation on two back ends, and checks that their results agree.

#include "gpu/check/op_table.h"
#include "gpu/optim/config.h"

namespace flowtrain::gpu {

struct CaseResult {
  std::vector<HostTensor> outputs;
  std::vector<HostTensor> gradients;  ///< The gradient of `objective` for each input.
  double objective = 0;               ///< A fixed, random weighting of the outputs, plus the scaled loss.
};

/// Runs a case's forward and backward on `backend`.
CaseResult run_case(Backend& backend, const OpCase& op_case, const Operands::Nudge& nudge = {});

/// Something that two back ends should compute alike.
struct Comparison {
  std::string op;
  std::string name;
  std::function<std::vector<HostTensor>(Backend&)> compute;
  bool rough = false;   ///< It rounds to bf16 on any device.
  std::string feature;  ///< As in OpCase.
};

std::vector<Comparison> comparisons(const std::vector<OpCase>& cases);
/// The op table, and a few updates of each optimizer, with clipping and a gradient that is not finite.
std::vector<Comparison> all_comparisons();

/// |got - wanted| / |wanted|, by Euclidean norms. NaN when a value is not finite.
double relative_error(const std::vector<float>& got, const std::vector<float>& wanted);

/// Throws, naming the case and the tensor, unless `tested` agrees with `reference` to the rounding of their types.
/// Returns the largest error.
double compare(const Comparison& comparison, Backend& tested, Backend& reference);

}  // namespace flowtrain::gpu
