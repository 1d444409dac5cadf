#pragma once

// A schedule gives each step its learning rate.

#include <vector>

#include "nodes/common/interval.h"

namespace flowtrain {

/// The learning rate over a run. It rises in a line through the warm-up, then follows its kind.
struct Schedule {
  enum class Kind : std::uint8_t { constant, inverse_sqrt, cosine, step, plateau, linear, wsd };

  Kind kind = Kind::constant;
  double peak = 0;
  double min_rate = 0;
  Interval warmup;
  /// Where a cosine, a line or a cool-down ends: at the first that is reached.
  std::vector<Interval> horizon;
  double decay = 1;  ///< What `step` and `plateau` multiply the rate by.
  /// When `step` first applies `decay`. `plateau` does not apply it before then. `inverse_sqrt` begins to
  /// fall there, or with 0 at the end of the warm-up.
  Interval decay_after;
  Interval decay_every;        ///< How often `step` decays, in the unit of `decay_after`.
  int64_t decay_patience = 1;  ///< For `plateau`: how many validations without a new best bring a decay.
  /// How long `wsd` falls before its horizon. With an amount of 0, it falls for `cooldown_share` of the run.
  Interval cooldown;
  double cooldown_share = 0;

  /// What a step's rate depends on.
  struct Moment {
    Progress before;
    Progress now;         ///< The run's progress with the step counted.
    Progress warmup_end;  ///< Where the last step of the warm-up left the run.
    int64_t plateaus = 0;
  };

  bool warming_up(const Progress& now) const { return warmup.measure(now) <= warmup.amount && warmup.amount > 0; }
  bool has_horizon() const { return kind == Kind::cosine || kind == Kind::linear || kind == Kind::wsd; }
  /// The share of `wsd`'s cool-down that is left after this much of the run. It is 1 or more before that has begun.
  double cooldown_left(const Progress& done) const;
  double rate(const Moment& moment) const;
};

}  // namespace flowtrain
