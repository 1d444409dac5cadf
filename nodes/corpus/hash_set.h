#pragma once

// Records are compared by their hashes, to find duplicates and to hold some out. This header has the hash, and a set of
// such hashes.

#include <compare>
#include <cstdint>
#include <string_view>

#include "nodes/common/pages.h"

namespace flowtrain {

/// The 128-bit XXH3 of a text, with one bit set so that it is never all zeros. It chooses what `hold_out` takes, so it
/// never changes.
struct TextHash {
  uint64_t high = 0;
  uint64_t low = 0;

  static TextHash of(std::string_view text, uint64_t seed = 0);
  auto operator<=>(const TextHash&) const = default;
};

/// A set that grows as it fills, to at most a given memory, which growing does not pass either.
class HashSet {
 public:
  enum class Insert : std::uint8_t { added, present, full };

  /// The memory, in bytes, in which `count` hashes fit.
  static uint64_t memory_for(uint64_t count) { return (count / 3 + 1) * 4 * sizeof(TextHash); }

  explicit HashSet(size_t memory);

  /// Prefetches the hash's slot. A large set misses the cache on every `insert`, unless this comes a little before.
  /// Left to itself, GCC finds that the function has no effect, and removes its calls before it inlines them.
  [[gnu::always_inline]] void prefetch(const TextHash& hash) const {
    __builtin_prefetch(slots() + home(hash));
    __builtin_prefetch(slots() + home(hash) + 4);  // A search often runs into the next cache line.
  }
  Insert insert(const TextHash& hash) {
    TextHash& slot = find(hash);
    if (slot == hash) return Insert::present;
    if (used_ >= size_ / 4 * 3) return grow() ? insert(hash) : Insert::full;
    slot = hash;
    ++used_;
    return Insert::added;
  }
  /// Empties the set, and gives its memory back.
  void clear();

 private:
  TextHash* slots() const { return memory_.data<TextHash>(); }
  /// The slot at which the search for a hash begins. It rises with `low`, so that growing sweeps once over both tables.
  size_t home(const TextHash& hash) const { return static_cast<size_t>(__uint128_t{hash.low} * size_ >> 64); }
  /// The hash's slot, or the free one where it belongs.
  TextHash& find(const TextHash& hash) const {
    size_t slot = home(hash);
    while (slots()[slot].high != 0 && slots()[slot] != hash) slot = slot + 1 == size_ ? 0 : slot + 1;
    return slots()[slot];
  }
  bool grow();

  size_t most_slots_;
  int doublings_left_ = 0;
  Pages memory_;
  size_t size_ = 0;
  size_t used_ = 0;
};

}  // namespace flowtrain
