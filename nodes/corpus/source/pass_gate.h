#pragma once

// A read node waits at this gate before each pass.

#include <mutex>

#include "graph/condition.h"
#include "nodes/corpus/dataset.h"

namespace flowtrain {

/// The passes that a dataset's read nodes make over its files. A later node can hold them back until it needs one.
/// Thread-safe.
class PassGate {
 public:
  explicit PassGate(Epochs epochs) : first_(epochs.first), repeats_(epochs.end > epochs.first + 1), end_(epochs.end) {}
  /// Makes a gate with no passes yet, at which `await` waits until `ask` or `close`.
  PassGate() : closed_(false) {}

  uint64_t first() const { return first_; }

  /// Whether more than one pass is sure to be made.
  bool repeats() const { return repeats_; }

  /// Waits until it is known whether this pass is to be made, and it may begin. False too once `unwanted` is requested.
  bool await(uint64_t pass, const std::stop_token& unwanted = {}) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, unwanted, [&] { return !held_back_ && (closed_ || pass < end_); });
    return pass < end_ && !unwanted.stop_requested();
  }

  /// Holds the passes back, or lets them go. No pass begins while they are held back.
  void hold_back(bool held) {
    const std::lock_guard lock(mutex_);
    held_back_ = held;
    changed_.notify_all();
  }

  /// Asks for one more pass.
  void ask() {
    const std::lock_guard lock(mutex_);
    ++end_;
    changed_.notify_all();
  }

  /// Says that no more passes will be asked for.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

 private:
  const uint64_t first_ = 0;
  const bool repeats_ = false;
  uint64_t end_ = 0;
  bool held_back_ = false;
  bool closed_ = true;
  std::mutex mutex_;
  graph::Condition changed_;
};

}  // namespace flowtrain
