#pragma once

// The dedup node uses this class to find duplicates within bounded memory.

#include "gpu/random.h"
#include "nodes/corpus/hash_set.h"
#include "nodes/corpus/scratch/buckets.h"

namespace flowtrain {

/// Finds which of any number of hashes came before. Once its table is full, it puts those that are not in the table
/// aside on scratch, in parts by hash, and later goes through each part in the same way.
class DuplicateFinder {
 public:
  /// A record's hash and number, as they are put aside on scratch.
  struct Entry {
    TextHash hash;
    uint64_t number = 0;
  };

  /// `table` must be empty. It and `scratch` must outlive this. `memory` is for writing to scratch.
  DuplicateFinder(HashSet& table, const Scratch& scratch, size_t memory, int depth = 0)
      : table_(table), scratch_(scratch), memory_(memory), depth_(depth), parts_(depth, "dedup") {}

  /// Whether the hash is already known to have come before.
  bool repeats(const Entry& entry) {
    const HashSet::Insert result = table_.insert(entry.hash);
    if (result == HashSet::Insert::full) put_aside(entry);
    return result == HashSet::Insert::present;
  }

  /// Whether some entries that `repeats` let through may be duplicates.
  bool undecided() const { return aside_.has_value(); }
  /// Calls `found` with the number of each duplicate that `repeats` let through, in no order, and then forgets every
  /// hash. That can take minutes, so it calls `before_part` now and then, which may throw.
  void settle(const std::function<void(uint64_t)>& found, const std::function<void()>& before_part);

 private:
  void put_aside(const Entry& entry);

  HashSet& table_;
  const Scratch& scratch_;
  size_t memory_;
  int depth_;
  Random parts_;
  int bits_ = BucketWriter::bits_for(memory_);
  std::optional<BucketWriter> aside_;
};

}  // namespace flowtrain
