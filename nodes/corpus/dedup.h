#pragma once

#include "graph/stages.h"
#include "nodes/common/memory_budget.h"
#include "nodes/corpus/blocks.h"
#include "nodes/corpus/dataset.h"

namespace flowtrain {

/// Drops each record whose bytes came before in its epoch, going by a 128-bit hash. The first stays.
/// Blocks must arrive in the files' order. Throws when its table outgrows the budget.
class Deduplicator : public graph::OneToOne<RecordBlock> {
 public:
  Deduplicator(const Dataset& dataset, MemoryBudget& budget);

  void push(RecordBlock block);

 private:
  /// All zeros marks a free slot.
  struct Hash {
    uint64_t low = 0;
    uint64_t high = 0;
    bool operator==(const Hash&) const = default;
  };

  void make_room(size_t more);
  /// Returns whether it is new.
  bool insert(const Hash& hash);
  size_t home(const Hash& hash) const { return hash.low & (slots_.size() - 1); }

  MemoryLease lease_;
  std::vector<Hash> slots_;  ///< Open addressing. Its size is a power of two.
  size_t used_ = 0;
};

}  // namespace flowtrain
