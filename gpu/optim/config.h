#pragma once

// Holds the settings that choose and tune the optimizer.

#include <cstdint>

namespace flowtrain::gpu {

struct OptimizerConfig {
  enum class Kind : std::uint8_t { adam, adamw, sgd, adagrad, muon };

  Kind kind = Kind::adam;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// Weight decay applies to matrices only. AdamW and Muon shrink the weights; the others add it to the gradient.
  double weight_decay = 0;
  double clip = 0;  ///< The gradient's largest norm; 0 for no limit.
  /// Where Adagrad's sums of squared gradients start.
  double initial_accumulator = 0;
  /// The old average's share in a moving average of the weights; 0 for no average. It starts at the first weights,
  /// and after update n the new weights' share is max(1 - ema, 9 / (n + 10)).
  double ema = 0;
  bool narrow_state = false;  ///< Adam's moments are held in bf16, and rounded at random.
  /// Muon's momentum. AdamW, with the betas and epsilon above, updates the parameters that Muon does not take.
  double momentum = 0.95;
  // AdamW's rates beside Muon, for matrices and for vectors, as shares of the step's rate.
  double adamw_share = 1;
  double vector_share = 1;
};

}  // namespace flowtrain::gpu
