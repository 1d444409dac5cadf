#pragma once

// An objective turns a model's heads into a loss and its gradient. The model knows nothing of either.

#include <memory>

#include "gpu/models/model.h"

namespace flowtrain::gpu {

class Objective {
 public:
  virtual ~Objective() = default;

  /// Adds the pass's loss to `loss.totals` and, in training, makes the gradient of each head. `targets` has the tokens
  /// that the first head must predict, and then the second's; `loss` has them too, on the device.
  void score(Tape& tape, std::span<const Head> heads, std::span<const int32_t> targets, const Loss& loss) const;

 private:
  virtual void score_head(Tape& tape, const Head& head, std::span<const int32_t> targets, const Loss& loss) const = 0;
};

/// The cross-entropy of the next token, over the whole vocabulary.
std::shared_ptr<const Objective> next_token();

/// The cross-entropy over each target and `negatives` tokens that `random` draws. It is only for training.
std::shared_ptr<const Objective> sampled_next_token(int64_t negatives, int64_t vocabulary, const Random& random);

}  // namespace flowtrain::gpu
