#pragma once

// The rules for documents find repeated lines and runs of words with these helpers.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace flowtrain {

/// Counts how often each 64-bit hash has been added.
class HashCounter {
 public:
  /// Empties the counter, and makes room for `most` distinct hashes.
  void reset(size_t most) { slots_.assign(std::bit_ceil(2 * most + 2), {}); }

  /// Returns how often the hash has been added, this time included.
  uint32_t add(uint64_t hash) {
    Slot& slot = slots_[place_of(hash)];
    slot.hash = hash;
    return ++slot.count;
  }

  uint32_t count(uint64_t hash) const { return slots_[place_of(hash)].count; }

 private:
  struct Slot {
    uint64_t hash = 0;
    uint32_t count = 0;
  };

  size_t place_of(uint64_t hash) const {
    // The lower bits of a polynomial hash are weak, so all the bits choose the slot.
    const size_t mask = slots_.size() - 1;
    size_t place = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15 >> 32 & mask;
    while (slots_[place].count != 0 && slots_[place].hash != hash) place = (place + 1) & mask;
    return place;
  }

  std::vector<Slot> slots_;
};

/// The parts of a text that repeat an earlier part.
struct Repeats {
  size_t count = 0;
  size_t characters = 0;
};

Repeats find_repeats(std::span<const std::string_view> parts);

}  // namespace flowtrain
