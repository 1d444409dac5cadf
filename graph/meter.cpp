#include "graph/meter.h"

#include <algorithm>

namespace flowtrain::graph {

void Meter::idle_as(Idle reason) {
  const std::lock_guard lock(mutex_);
  settle();
  idle_ = reason;
}

void Meter::count(size_t bytes) {
  const std::lock_guard lock(mutex_);
  ++reading_.items;
  reading_.bytes += bytes;
}

Meter::Reading Meter::read() {
  const std::lock_guard lock(mutex_);
  settle();
  return reading_;
}

void Meter::add_busy(int change) {
  const std::lock_guard lock(mutex_);
  settle();
  busy_workers_ += change;
}

void Meter::settle() {
  const auto now = std::chrono::steady_clock::now();
  const double seconds = std::chrono::duration<double>(now - since_).count();
  since_ = now;
  const double busy = seconds * std::min(busy_workers_, workers_) / workers_;
  reading_.busy += busy;
  if (idle_ == Idle::starved) reading_.starved += seconds - busy;
  if (idle_ == Idle::blocked) reading_.blocked += seconds - busy;
}

}  // namespace flowtrain::graph
