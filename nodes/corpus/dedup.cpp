#include "nodes/corpus/dedup.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <bit>
#include <cstring>

namespace flowtrain {

Deduplicator::Deduplicator(const Dataset& dataset, MemoryBudget& budget)
    : lease_(budget, "the table that finds the duplicates of " + dataset.key(), "set dedup = false") {}

void Deduplicator::push(RecordBlock block) {
  make_room(block.size());
  std::vector<Hash> hashes(block.size());
  for (size_t record = 0; record < block.size(); ++record) {
    const XXH128_hash_t hash = XXH3_128bits(block[record].data(), block[record].size());
    hashes[record] = {hash.low64, hash.high64 | 1};
  }

  constexpr size_t lookahead = 8;  // A large table misses the cache on every record.
  size_t kept = 0;
  uint32_t kept_bytes = 0;
  uint32_t start = 0;
  for (size_t record = 0; record < hashes.size(); ++record) {
    if (record + lookahead < hashes.size()) __builtin_prefetch(&slots_[home(hashes[record + lookahead])]);
    const uint32_t length = block.ends[record] - start;
    if (insert(hashes[record])) {
      if (kept_bytes != start) std::memmove(&block.text[kept_bytes], &block.text[start], length);
      kept_bytes += length;
      block.ends[kept] = kept_bytes;
      block.numbers[kept++] = block.numbers[record];
    } else {
      block.account.drop(Drop::duplicate);
    }
    start += length;
  }
  block.text.resize(kept_bytes);
  block.ends.resize(kept);
  block.numbers.resize(kept);
  block.trim();

  if (block.ends_epoch) {
    slots_ = std::vector<Hash>();
    used_ = 0;
    lease_.resize(0);
  }
  emit(std::move(block));
}

void Deduplicator::make_room(size_t more) {
  const size_t wanted = std::bit_ceil((used_ + more) * 4 / 3 + 1);
  if (wanted <= slots_.size()) return;
  lease_.resize((slots_.size() + wanted) * sizeof(Hash));
  used_ = 0;
  for (const Hash& hash : std::exchange(slots_, std::vector<Hash>(wanted))) {
    if (hash != Hash{}) insert(hash);
  }
  lease_.resize(wanted * sizeof(Hash));
}

bool Deduplicator::insert(const Hash& hash) {
  size_t slot = home(hash);
  for (; slots_[slot] != Hash{}; slot = (slot + 1) & (slots_.size() - 1)) {
    if (slots_[slot] == hash) return false;
  }
  slots_[slot] = hash;
  ++used_;
  return true;
}

}  // namespace flowtrain
