#pragma once

// A mix's weights say what was asked for. These counts say what the batches really hold of each dataset.

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

namespace flowtrain {

struct Dataset;

/// How much of one dataset some batches hold.
struct DatasetUse {
  double records = 0;  ///< Dropped ones count too.
  double tokens = 0;   ///< The tokens that are scored.
};

/// One for each dataset, in the job's order.
using DatasetUses = std::vector<DatasetUse>;

inline double tokens_of(const DatasetUses& uses) {
  double tokens = 0;
  for (const DatasetUse& use : uses) tokens += use.tokens;
  return tokens;
}

/// Warns if a mix by records gives some dataset under a quarter as much of the tokens as of the records.
void warn_of_uneven_tokens(const DatasetUses& uses, std::span<const Dataset> datasets);

/// Counts the records of a batcher's pools by their datasets.
class UseCounter {
 public:
  explicit UseCounter(size_t datasets) : datasets_(datasets) {}

  void add(size_t dataset, int64_t tokens) {
    waiting_.push_back({static_cast<uint32_t>(dataset), static_cast<uint32_t>(tokens)});
  }

  /// Takes the first so many records that were added, and returns what each of so many batches has of them on average.
  std::shared_ptr<const DatasetUses> take(uint64_t records, size_t batches) {
    DatasetUses uses(datasets_);
    for (; records > 0 && !waiting_.empty(); --records, waiting_.pop_front()) {
      uses[waiting_.front().dataset].records += 1;
      uses[waiting_.front().dataset].tokens += waiting_.front().tokens;
    }
    const auto parts = static_cast<double>(std::max<size_t>(1, batches));
    for (DatasetUse& use : uses) use = {use.records / parts, use.tokens / parts};
    return std::make_shared<const DatasetUses>(std::move(uses));
  }

 private:
  struct Entry {
    uint32_t dataset;
    uint32_t tokens;
  };

  size_t datasets_;
  std::deque<Entry> waiting_;
};

}  // namespace flowtrain
