#pragma once

// A search's caches have a fixed number of rows, which are called slots. Requests take them as they begin and grow, and
// give them back as they end.

#include <map>
#include <optional>
#include <vector>

#include "gpu/segment.h"

namespace flowtrain::gpu {

/// Hands out runs of consecutive slots, for prompts and sources.
class SlotRuns {
 public:
  explicit SlotRuns(int64_t slots) { give_back({0, slots}); }

  /// The first free run of this length, or none.
  std::optional<Span> take(int64_t count) {
    const auto found = std::ranges::find_if(free_, [&](const auto& run) { return run.second >= count; });
    if (count == 0 || found == free_.end()) return count == 0 ? std::optional(Span{}) : std::nullopt;
    const auto [first, length] = *found;
    free_.erase(found);
    if (length > count) free_[first + count] = length - count;
    return Span{first, count};
  }

  void give_back(const Span& run) {
    if (run.count == 0) return;
    auto own = free_.emplace(run.first, run.count).first;
    if (own != free_.begin() && std::prev(own)->first + std::prev(own)->second == run.first) {
      (--own)->second += run.count;
      free_.erase(run.first);
    }
    if (const auto after = free_.find(run.end()); after != free_.end()) {
      own->second += after->second;
      free_.erase(after);
    }
  }

 private:
  std::map<int64_t, int64_t> free_;  // Each free run's length, by its first slot.
};

/// Hands out single slots. It reuses those that were given back first, so that few rows are ever touched.
class SingleSlots {
 public:
  explicit SingleSlots(int64_t first) : unused_(static_cast<int32_t>(first)) {}

  int32_t take() {
    if (returned_.empty()) return unused_++;
    const int32_t slot = returned_.back();
    returned_.pop_back();
    return slot;
  }
  void give_back(int32_t slot) { returned_.push_back(slot); }

 private:
  int32_t unused_;
  std::vector<int32_t> returned_;
};

}  // namespace flowtrain::gpu
