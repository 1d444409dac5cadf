#pragma once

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
  /// Its place among them, or -1.
  int32_t place_of(int32_t token) const;
  /// The log of the chance that so many draws bring this token.
  float correction(int32_t token) const;

 private:
  double log_range_;
  double draws_ = 0;
  std::vector<int32_t> tokens_;
  std::unordered_map<int32_t, int32_t> places_;
};

/// As `linear_xent`, over each row's target and the negatives. For training only. `targets` are the loss's, on the
/// host.
void sampled_xent(Tape& tape, Value x, Parameter& weight, Parameter& bias, const Loss& loss,
                  std::span<const int32_t> targets, const Negatives& negatives);

}  // namespace flowtrain::gpu
