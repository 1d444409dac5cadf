#pragma once

#include <cstdint>

namespace flowtrain::gpu {

struct OptimizerConfig {
  enum class Kind : std::uint8_t { adam, adamw, sgd };

  Kind kind = Kind::adam;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// For matrices only. AdamW shrinks the weights; the others add it to the gradient.
  double weight_decay = 0;
  double clip = 0;  ///< The gradient's largest norm; 0 for no limit.
};

}  // namespace flowtrain::gpu
