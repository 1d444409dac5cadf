#pragma once

#include <vector>

#include "nodes/training/interval.h"

namespace flowtrain {

/// The learning rate over a run. It rises in a line through the warm-up, then follows its kind.
struct Schedule {
  enum class Kind : std::uint8_t { constant, inverse_sqrt, cosine };

  Kind kind = Kind::constant;
  double peak = 0;
  double min_rate = 0;
  Interval warmup;
  /// Where the cosine ends: at the first that is reached.
  std::vector<Interval> horizon;

  bool warming_up(const Progress& now) const { return warmup.measure(now) <= warmup.amount && warmup.amount > 0; }
  /// For the step that brings the run to `now`. `warmup_end` is where the last step of the warm-up left it.
  double rate(const Progress& now, const Progress& warmup_end) const;
};

}  // namespace flowtrain
