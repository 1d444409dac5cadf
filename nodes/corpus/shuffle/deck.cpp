#include "nodes/corpus/shuffle/deck.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace flowtrain {

char* Deck::replace(uint64_t records, uint64_t bytes) {
  count_ = records;
  bytes_ = bytes;
  return memory_.data();
}

void Deck::clear() {
  count_ = bytes_ = 0;
  memory_.forget(memory_.size());
}

std::span<const Deck::Card> Deck::sort(const Random& keys) {
  if (count_ == 0) return {};
  const std::span unsorted(memory_.data<Card>() + bytes_ / sizeof(Card) + 1, count_);
  const std::span sorted(unsorted.data() + count_, count_);
  uint64_t differing = 0;
  size_t count = 0;
  for_each_stored(records(), [&](const StoredRecord& record) {
    unsorted[count] = {keys.bits(record.number), record.text.data() - StoredRecord::head_bytes};
    differing |= unsorted[count++].key ^ unsorted[0].key;
  });

  // Keys are uniform below the bits that they share. So counting by the next bits leaves a card or two in each slot,
  // which insertion then puts right.
  const int shift = std::max(0, std::countl_zero(count_) - std::countl_zero(differing) + 1);
  const std::span starts(reinterpret_cast<uint32_t*>(sorted.data() + count_), std::bit_floor(count_));
  const auto slot = [&](const Card& card) { return (card.key >> shift) & (starts.size() - 1); };
  std::ranges::fill(starts, 0);
  for (const Card& card : unsorted) ++starts[slot(card)];
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), uint32_t{0});
  for (const Card& card : unsorted) sorted[starts[slot(card)]++] = card;

  size_t kept = 0;
  for (const Card card : sorted) {
    size_t place = kept;
    while (place > 0 && sorted[place - 1].key > card.key) --place;
    // Only a record and its withdrawal have the same key.
    if (place > 0 && sorted[place - 1].key == card.key) {
      for (--kept; place <= kept; ++place) sorted[place - 1] = sorted[place];
      continue;
    }
    for (size_t later = kept++; later > place; --later) sorted[later] = sorted[later - 1];
    sorted[place] = card;
  }
  return sorted.first(kept);
}

}  // namespace flowtrain
