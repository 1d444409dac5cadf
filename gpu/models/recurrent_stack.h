#pragma once

#include "gpu/models/layers.h"
#include "gpu/models/model.h"

namespace flowtrain::gpu {

/// Recurrent layers in one direction, with dropout on the input of each.
class RecurrentStack {
 public:
  /// Its layers have the pass's states from `direction * layers` on.
  RecurrentStack(const Scope& scope, int64_t input_dim, int64_t direction = 0);

  /// Each layer's output.
  std::vector<Value> forward(Tape& tape, Value x, const Pass& pass) const;
  Value dropped(Tape& tape, Value x) const;

 private:
  ModelConfig config_;
  int64_t first_state_;
  std::vector<RecurrentWeights> layers_;
};

}  // namespace flowtrain::gpu
