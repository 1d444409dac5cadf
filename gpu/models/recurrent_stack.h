#pragma once

// The LSTM, GRU and ELMo models are all built on this stack of layers.

#include "gpu/models/layers.h"
#include "gpu/models/model.h"

namespace flowtrain::gpu {

/// Recurrent layers in one direction, with dropout on the input of each.
class RecurrentStack {
 public:
  /// The stack's layers use the entries of `Pass::states` from `direction * layers` on.
  RecurrentStack(const Scope& scope, int64_t input_dim, int64_t direction = 0);

  /// Runs the layers over `x`, and returns each one's output.
  std::vector<Value> forward(Tape& tape, Value x, const Pass& pass) const;
  Value dropped(Tape& tape, Value x) const;

 private:
  ModelConfig config_;
  int64_t first_state_;
  std::vector<RecurrentWeights> layers_;
};

}  // namespace flowtrain::gpu
