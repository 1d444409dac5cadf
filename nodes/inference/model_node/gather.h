#pragma once

// The gather node takes a `[write]`'s datasets one after another, and cuts them into portions for a model. A record's
// result may round by its neighbours, so where a portion ends depends only on the records.

#include <deque>

#include "nodes/corpus/write/format.h"

namespace flowtrain {

/// Consecutive records of one dataset, which one device takes at once.
struct Portion {
  static constexpr size_t most_records = 4096;
  static constexpr size_t most_bytes = 512 << 10;

  DatasetBlock records;
  uint64_t first = 0;  ///< How many of the dataset's records came before.

  size_t bytes() const { return records.bytes(); }
  static bool ends_task() { return true; }
};

class Gatherer {
 public:
  explicit Gatherer(Concatenation datasets) : datasets_(std::move(datasets)) {}

  std::optional<size_t> wanted() const { return datasets_.wanted(); }
  void push(size_t input, RecordBlock block);
  void finish(size_t input) { datasets_.finish(input); }
  std::optional<Portion> pull();

 private:
  void emit_if_full();
  void emit();

  Concatenation datasets_;
  Portion open_;
  /// A dataset's first portions are small, so that even a short one is shared among the devices.
  size_t limit_ = first_limit;
  std::deque<Portion> ready_;

  static constexpr size_t first_limit = 256;
};

}  // namespace flowtrain
