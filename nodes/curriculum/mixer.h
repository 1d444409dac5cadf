#pragma once

// The mix and modify nodes turn the datasets' records into one stream, as the curriculum's stages say.

#include <span>

#include "nodes/corpus/tally.h"
#include "nodes/curriculum/stage.h"

namespace flowtrain {

/// Consecutive records of one epoch of the mix.
struct MixedBlock {
  RecordBlock records;
  Trail trail;
  std::vector<Account> accounts;  ///< Each dataset's account so far.
  bool ran_dry = false;           ///< The block is the last, because a dataset that can be read only once has ended.

  size_t bytes() const { return records.bytes() + accounts.size() * (sizeof(Account) + sizeof(Bookmark::Lane)); }
};

/// The mix node: takes records from each dataset in turn, as the stages say. At every point of a stage, each dataset
/// has given its share of the records, or of the tokens, to within one record. What it gives does not depend on how its
/// input was cut into blocks.
///
/// It ends with the last stage, at `Options::epochs`, or when it needs a record of an input that has ended.
class Mixer {
 public:
  struct Options {
    /// Each input begins at its lane's epoch, and may count the records before the lane's as skipped.
    Bookmark start;
    std::vector<Account> known;  ///< What an earlier pass found, if there was one. The rest is logged.
    double epochs = INFINITY;    ///< The most epochs of the stream, counted from its beginning.
    size_t block_bytes = 1 << 20;
    bool numbers_by_dataset = false;  ///< A record's number gives its dataset's index, in place of its own.
  };

  /// `datasets` and `stages` must outlive the mixer. Where an end lies inside an epoch, the leading dataset's length
  /// must be known, or come with its first block. Where a stage counts tokens, the blocks must have their `sizes`.
  Mixer(std::span<const Dataset> datasets, const std::vector<Stage>& stages, const Options& options);

  std::optional<size_t> wanted() const { return done_ ? std::nullopt : wanted_; }
  void push(size_t input, RecordBlock block);
  void finish(size_t input) { inputs_[input].ended = true; }
  std::optional<MixedBlock> pull();

 private:
  struct Input {
    Tally tally;
    uint64_t marks = 0;  ///< The dataset's `RecordMarks`.
    bool live = false;   ///< Its next block may be long in coming.
    RecordBlock block;
    size_t next = 0;    ///< The index of the next record in `block`.
    uint64_t skip = 0;  ///< Records yet to come that lie before the start.
    bool ended = false;

    size_t left() const { return block.size() - next; }
  };

  const Stage& stage() const { return stages_[place_.stage]; }
  /// Between epochs: moves on to the next stage if this one is over. Returns false if the stream is.
  bool begin_epoch();
  /// The dataset whose turn it is.
  size_t choose() const;
  /// How many records in a row can come from `input` before something must be decided.
  uint64_t run_length(size_t input) const;
  /// How many more of its records the leading dataset may give before an end inside its pass.
  uint64_t leading_left() const;
  /// The dataset that is furthest behind its share of the tokens.
  size_t choose_by_tokens() const;
  void take(size_t input, size_t count);
  void count_tokens(size_t input, RecordSize size);
  bool pass_is_complete() const;
  MixedBlock send(bool ends_epoch);

  const std::vector<Stage>& stages_;
  std::vector<Input> inputs_;
  std::vector<Account> accounts_;
  double most_epochs_;
  size_t block_bytes_;
  bool numbers_by_dataset_;

  Bookmark place_;
  std::vector<size_t> active_;  ///< The datasets that the stage has. Empty between epochs.
  uint64_t taken_ = 0;          ///< How many records the current stage has taken.
  size_t group_ = 1;            ///< Within an epoch, a block ends only at a multiple of this.
  bool hurry_ = false;          ///< Whether to send the block as soon as `group_` allows.
  MixedBlock block_;
  std::optional<size_t> wanted_ = 0;
  bool done_ = false;
};

/// Applies the modifiers of the block's stage, and notes their drops in its trail. This is the modify node's work.
MixedBlock modify_block(const std::vector<Stage>& stages, uint64_t seed, MixedBlock block);

}  // namespace flowtrain
