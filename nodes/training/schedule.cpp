#include "nodes/training/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace flowtrain {

double Schedule::rate(const Progress& now, const Progress& warmup_end) const {
  if (warming_up(now)) return peak * warmup.measure(now) / warmup.amount;
  if (kind == Kind::constant) return peak;
  if (kind == Kind::inverse_sqrt) return std::max(min_rate, peak * std::sqrt(warmup.amount / warmup.measure(now)));

  double done = 0;
  for (const Interval& end : horizon) {
    const double start = end.unit == warmup.unit ? warmup.amount : end.measure(warmup_end);
    done = std::max(done, end.amount > start ? (end.measure(now) - start) / (end.amount - start) : 1);
  }
  return min_rate + (peak - min_rate) * (1 + std::cos(std::numbers::pi * std::min(done, 1.0))) / 2;
}

}  // namespace flowtrain
