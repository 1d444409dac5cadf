#pragma once

// Sampled pieces show a model many ways to split each word.

#include "gpu/random.h"

namespace flowtrain {

/// The draws for one record.
class PieceSampler {
 public:
  PieceSampler(float alpha, const Random& random) : alpha_(alpha), random_(random) {}

  /// A unigram model's splits are drawn by their probabilities to this power. BPE passes over a merge with this chance.
  double alpha() const { return alpha_; }
  double uniform() { return random_.uniform(drawn_++); }

 private:
  float alpha_;
  Random random_;
  uint64_t drawn_ = 0;
};

}  // namespace flowtrain
