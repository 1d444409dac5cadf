#include "nodes/training/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace flowtrain {

double Schedule::cooldown_left(const Progress& done) const {
  double left = INFINITY;
  for (const Interval& end : horizon) {
    if (cooldown.amount > 0 && end.unit != cooldown.unit) continue;
    const double length = cooldown.amount > 0 ? cooldown.amount : cooldown_share * end.amount;
    left = std::min(left, std::max(0.0, end.amount - end.measure(done)) / length);
  }
  return left;
}

double Schedule::rate(const Moment& moment) const {
  const auto& [before, now, warmup_end, plateaus] = moment;
  if (kind == Kind::inverse_sqrt && decay_after.amount > 0) {
    const double risen = warming_up(now) ? warmup.measure(now) / warmup.amount : 1;
    return risen * std::max(min_rate, peak * std::min(1.0, std::sqrt(decay_after.amount / decay_after.measure(now))));
  }
  if (kind == Kind::wsd) {
    const double cooled = min_rate + (peak - min_rate) * std::min(1.0, cooldown_left(before));
    return warming_up(now) ? std::min(cooled, peak * warmup.measure(now) / warmup.amount) : cooled;
  }
  if (warming_up(now)) return peak * warmup.measure(now) / warmup.amount;
  if (kind == Kind::plateau) return std::max(min_rate, peak * std::pow(decay, plateaus));
  if (kind == Kind::step) {
    const double past = decay_after.measure(before) - decay_after.amount;
    const double decays =
        decay_after.reached(before) ? 1 + std::floor(std::max(0.0, past) / decay_every.amount + 1e-9) : 0;
    return std::max(min_rate, peak * std::pow(decay, decays));
  }
  if (kind == Kind::constant) return peak;
  if (kind == Kind::inverse_sqrt) return std::max(min_rate, peak * std::sqrt(warmup.amount / warmup.measure(now)));

  double done = 0;
  for (const Interval& end : horizon) {
    const double start = end.unit == warmup.unit ? warmup.amount : end.measure(warmup_end);
    // A line goes by the progress before the step, so that its last step still has a rate.
    const double reached = end.measure(kind == Kind::linear ? before : now);
    done = std::max(done, end.amount > start ? (reached - start) / (end.amount - start) : 1);
  }
  if (kind == Kind::linear) return min_rate + (peak - min_rate) * (1 - std::min(done, 1.0));
  return min_rate + (peak - min_rate) * (1 + std::cos(std::numbers::pi * std::min(done, 1.0))) / 2;
}

}  // namespace flowtrain
