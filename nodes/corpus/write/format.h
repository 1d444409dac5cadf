#pragma once

// The format node takes a `[write]`'s datasets one after another, and makes lines of their records.

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "nodes/corpus/dataset.h"
#include "nodes/corpus/tally.h"
#include "nodes/corpus/write/options.h"

namespace flowtrain {

/// A block, and which of the job's datasets it is of.
struct DatasetBlock {
  RecordBlock block;
  size_t dataset = 0;
  uint64_t cut = 0;  ///< How many of its records a model has cut for their length.

  size_t bytes() const { return block.bytes(); }
};

/// What the sink needs to know of a block, beside its lines.
struct BlockNews {
  size_t dataset = 0;
  Account account;
  uint64_t flattened = 0;  ///< How many records lost a line break or a tab.
  uint64_t found = 0;      ///< See `LineFormat::found`.
  bool ends_dataset = false;
  uint64_t cut = 0;
};

/// The lines of a block's records, for each target.
struct FormattedBlock {
  std::array<std::string, 2> lines;
  BlockNews news;
  Permits permits;

  size_t bytes() const { return sizeof(*this) + lines[0].size() + lines[1].size(); }
};

/// The serial half of the format node. It has one input for each dataset that is left to write, in their order.
class Concatenation {
 public:
  struct Input {
    size_t index = 0;
    const Dataset* dataset = nullptr;
    std::function<void()> end_turn;  ///< It is called once the dataset has been taken in.
  };

  /// With `announce`, it logs what became of each dataset's records.
  explicit Concatenation(std::vector<Input> inputs, bool announce = true)
      : inputs_(std::move(inputs)), announce_(announce) {}

  std::optional<size_t> wanted() const { return current_ < inputs_.size() ? std::optional(current_) : std::nullopt; }
  void push(size_t input, RecordBlock block);
  void finish(size_t input);
  std::optional<DatasetBlock> pull() { return std::exchange(next_, std::nullopt); }

 private:
  std::vector<Input> inputs_;
  bool announce_;
  size_t current_ = 0;
  std::optional<Tally> tally_;
  std::optional<DatasetBlock> next_;
};

/// The parallel half of the format node.
FormattedBlock format_block(const WriteOptions& options, std::span<const Dataset> datasets, DatasetBlock input);

}  // namespace flowtrain
