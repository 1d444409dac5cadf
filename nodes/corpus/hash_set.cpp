#include "nodes/corpus/hash_set.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>

namespace flowtrain {

TextHash TextHash::of(std::string_view text, uint64_t seed) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(text.data(), text.size(), seed);
  return {hash.high64 | 1, hash.low64};
}

HashSet::HashSet(size_t memory) : most_slots_(std::max<size_t>(memory / sizeof(TextHash), 4)) { clear(); }

void HashSet::clear() {
  doublings_left_ = static_cast<int>(std::bit_width(most_slots_ >> 13));
  size_ = most_slots_ >> doublings_left_;
  memory_ = Pages(size_ * sizeof(TextHash));
  used_ = 0;
}

bool HashSet::grow() {
  if (doublings_left_ == 0) return false;
  constexpr size_t stride = (size_t{2} << 20) / sizeof(TextHash);
  const size_t old_size = std::exchange(size_, most_slots_ >> --doublings_left_);
  Pages old = std::exchange(memory_, Pages(size_ * sizeof(TextHash)));
  for (size_t slot = 0; slot < old_size; ++slot) {
    const TextHash hash = old.data<TextHash>()[slot];
    if (hash.high != 0) find(hash) = hash;
    if ((slot + 1) % stride == 0) old.forget((slot + 1) * sizeof(TextHash));
  }
  return true;
}

}  // namespace flowtrain
