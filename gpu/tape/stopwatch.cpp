#include "gpu/tape/stopwatch.h"

#include <algorithm>

#include "gpu/backend.h"

namespace flowtrain::gpu {

void Stopwatch::begin_step() {
  // Not the first step, which is cold. The period is a prime, so as not to keep time with validation or saves.
  constexpr int64_t period = 13;
  if (steps_ % period == 4) settle();  // By now it does not wait.
  timing_ = steps_++ % period == 1;
  products_before_ = backend_.product_flops();
  if (timing_) backend_.stamp();
}

void Stopwatch::lap(std::string_view op, Phase phase) {
  if (!timing_) return;
  backend_.stamp();
  laps_.emplace_back(op, phase);
}

void Stopwatch::end_step(double flops) {
  // Asking what is free takes a call to the system, and the answer seldom changes.
  const bool asks = steps_ == 1 || (timing_ && steps_ % 16 == 2);
  const int64_t free = asks ? backend_.free_bytes() : 0;
  timing_ = false;
  const std::lock_guard lock(mutex_);
  load_.flops += flops + backend_.product_flops() - products_before_;
  load_.peak_bytes = std::max(load_.peak_bytes, backend_.held_bytes());
  if (asks) load_.free_bytes = free;
}

void Stopwatch::settle() {
  if (laps_.empty()) return;
  const std::vector<double> seconds = backend_.take_laps();
  const std::lock_guard lock(mutex_);
  for (size_t lap = 0; lap < laps_.size(); ++lap) {
    load_.phases.at(static_cast<size_t>(laps_[lap].second)) += seconds.at(lap);
    load_.ops[laps_[lap].first] += seconds[lap];
  }
  laps_.clear();
}

DeviceLoad Stopwatch::read() const {
  const std::lock_guard lock(mutex_);
  return load_;
}

}  // namespace flowtrain::gpu
