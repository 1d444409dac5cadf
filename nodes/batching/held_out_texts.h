#pragma once

// A held-out set's text passes from its tokenize node to the node that scores it, ahead of its batches.

#include <deque>
#include <mutex>
#include <string>
#include <vector>

namespace flowtrain {

/// A queue of records. Thread-safe.
class HeldOutTexts {
 public:
  void add(std::string_view record) {
    const std::lock_guard lock(mutex_);
    records_.emplace_back(record);
  }

  size_t size() const {
    const std::lock_guard lock(mutex_);
    return records_.size();
  }

  /// Removes and returns the first records, up to so many.
  std::vector<std::string> take(size_t most = SIZE_MAX) {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> taken;
    for (; !records_.empty() && taken.size() < most; records_.pop_front()) taken.push_back(std::move(records_.front()));
    return taken;
  }

 private:
  mutable std::mutex mutex_;
  std::deque<std::string> records_;
};

}  // namespace flowtrain
