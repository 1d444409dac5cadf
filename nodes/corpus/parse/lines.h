#pragma once

// The chunks of a dataset's sides are cut here into matching runs of lines, which can then be parsed in parallel.

#include <deque>
#include <optional>

#include "nodes/corpus/blocks.h"
#include "nodes/corpus/dataset.h"
#include "nodes/corpus/source/chunk.h"

namespace flowtrain {

/// The same number of whole lines from each side of a dataset.
struct Lines {
  /// One side's lines, which lie in one chunk.
  struct Run {
    /// Where a shard's lines begin.
    struct Origin {
      size_t row = 0;
      size_t part = 0;    ///< An index into the chunk's parts.
      uint64_t line = 0;  ///< The row's line in the shard, from 0.
    };

    std::string_view text() const { return chunk->text.substr(bounds.front(), bounds.back() - bounds.front()); }
    /// Returns the row's line, without its LF.
    std::string_view line(size_t row) const {
      return {chunk->text.data() + bounds[row], bounds[row + 1] - bounds[row] - 1};
    }
    const Origin& origin_of(size_t row) const;
    bool begins_shard(size_t row) const;
    /// What the row's line stands for.
    Chunk::Rows rows_at(size_t row) const { return chunk->parts[origin_of(row).part].rows; }
    /// Names the row's shard and line, such as "a.txt:12", or its number, such as "record 12 of a.json".
    std::string place_of(size_t row) const;

    std::shared_ptr<const Chunk> chunk;
    std::vector<uint32_t> bounds;  ///< Where each line begins in the chunk's text, and where the last one ends.
    std::vector<Origin> origins;
  };

  std::vector<Run> sides;  ///< A run for each side, or none if there are no lines.
  size_t count = 0;
  uint64_t first_record = 0;
  double share = 0;
  uint64_t epoch = 0;
  bool ends_epoch = false;

  size_t bytes() const;
  Permits permits() const;
};

/// The serial half of the parse node: finds each side's line ends, and keeps the sides in step.
///
/// Throws if the sides differ in length, or have equally many shards and one differs from its partner. Where the
/// numbers of shards are known ahead, no line past such a difference is given.
class LineCutter {
 public:
  /// `dataset` must outlive it.
  LineCutter(const Dataset& dataset, size_t block_bytes);

  std::optional<size_t> wanted() const { return wanted_; }
  void push(size_t side, Chunk chunk);
  void finish(size_t /*side*/) { wanted_.reset(); }
  std::optional<Lines> pull();

 private:
  struct Shard {
    std::string name;
    uint64_t lines = 0;
  };

  struct Reader {
    const Chunk::Part& part() const { return chunk->parts[part_index]; }
    bool has_line() const { return chunk && at < part().end; }
    /// Moves on to the next line, if the chunk has one.
    void settle();

    std::shared_ptr<const Chunk> chunk;  ///< Null once the chunk is used up.
    size_t part_index = 0;
    size_t at = 0;
    uint64_t line = 0;   ///< How many of the shard's lines are taken.
    uint64_t lines = 0;  ///< How many lines the earlier shards had.
    size_t shards = 0;   ///< How many shards have ended.
    std::deque<Shard> unmatched;
    std::string last_shard;
    bool ends_epoch = false;
  };

  bool in_step() const;
  Lines cut();
  void match_shards();
  void count_surplus();
  Lines end_epoch();
  std::string mismatch(const Shard& a, const Shard& b) const;
  Shard whole(size_t side) const;

  const Dataset& dataset_;
  size_t block_bytes_;
  bool shard_by_shard_;
  bool sized_;  ///< No side is a stream.
  std::vector<Reader> readers_;
  std::optional<size_t> wanted_ = 0;
  std::string first_mismatch_;
  double share_ = 0;  ///< The share of chunks with no text, which the next Lines carries.
  uint64_t record_ = 0;
  uint64_t epoch_ = 0;
};

}  // namespace flowtrain
