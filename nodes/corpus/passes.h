#pragma once

#include <condition_variable>
#include <mutex>

#include "nodes/corpus/dataset.h"

namespace flowtrain {

/// The passes that a dataset's read nodes make over its files. A later node can hold them back until it needs one.
/// Thread-safe.
class Passes {
 public:
  explicit Passes(Epochs epochs) : first_(epochs.first), end_(epochs.end) {}
  /// None, until `ask` or `close`.
  Passes() : closed_(false) {}

  uint64_t first() const { return first_; }

  /// Waits until it is known whether this pass is to be made.
  bool await(uint64_t pass) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || pass < end_; });
    return pass < end_;
  }

  /// For one more.
  void ask() {
    const std::lock_guard lock(mutex_);
    ++end_;
    changed_.notify_all();
  }

  /// No more will be asked for.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

 private:
  const uint64_t first_ = 0;
  uint64_t end_ = 0;
  bool closed_ = true;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace flowtrain
