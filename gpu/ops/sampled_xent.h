#pragma once

// Declares the sampled softmax loss, with which ELMo trains, and the drawing of its negatives.

#include <unordered_map>

#include "gpu/ops/ops.h"

namespace flowtrain::gpu {

/// The distinct tokens that a sampled softmax tells each target from. Token k is drawn with the probability
/// ln((k + 2) / (k + 1)) / ln(vocabulary + 1), which suits a vocabulary that has its commonest words first.
class Negatives {
 public:
  /// `count` is at most `vocabulary`.
  Negatives(int64_t count, int64_t vocabulary, const Random& random);

  const std::vector<int32_t>& tokens() const { return tokens_; }
  /// The index of `token` in `tokens()`, or -1 if it was not drawn.
  int32_t place_of(int32_t token) const;
  /// The log of the chance that `token` comes at least once in as many draws as these negatives took.
  float correction(int32_t token) const;

 private:
  double log_range_;
  double draws_ = 0;
  std::vector<int32_t> tokens_;
  std::unordered_map<int32_t, int32_t> places_;
};

/// The cross-entropy of softmax(x · weightᵀ + bias), taken over only each row's target and the negatives. It makes its
/// gradients at once, so no later op may use `x`. For training only. `targets` is `loss.targets` on the host.
void sampled_xent(Tape& tape, Value x, Parameter& weight, Parameter& bias, const Loss& loss,
                  std::span<const int32_t> targets, const Negatives& negatives);

}  // namespace flowtrain::gpu
