#pragma once

#include <optional>

#include "gpu/random.h"
#include "nodes/common/memory_budget.h"
#include "nodes/corpus/blocks.h"
#include "nodes/corpus/dataset.h"

namespace flowtrain {

/// Takes one pass over a dataset, and gives it back once for each epoch, in ascending order of
/// hash(seed, dataset, epoch, record number). Holds the records in memory, and throws when they outgrow the budget.
class Shuffler {
 public:
  struct Options {
    uint64_t seed = 0;
    Epochs epochs;
    size_t block_bytes = 0;
  };

  Shuffler(const Dataset& dataset, const Options& options, MemoryBudget& budget);

  void push(RecordBlock block);
  void finish() {}
  std::optional<RecordBlock> pull();

 private:
  struct Entry {
    uint64_t key = 0;
    uint32_t block = 0;
    uint32_t record = 0;
  };

  void sort_epoch();

  Random random_;
  Epochs epochs_;  ///< Those still to give.
  size_t block_bytes_;
  MemoryLease lease_;
  std::vector<RecordBlock> blocks_;
  Account account_;
  std::vector<std::string> examples_;
  std::vector<Entry> order_;
  size_t given_ = 0;  ///< Of this epoch's order.
};

}  // namespace flowtrain
