#pragma once

// The batch node stands between the tokenize node and the nodes that train or score.

#include <deque>

#include "nodes/batching/link_count.h"
#include "nodes/batching/pool.h"
#include "nodes/batching/tokenize.h"

namespace flowtrain {

/// Makes batches of tokenized records, a pool at a time. The batches depend on the records, the options and the seed,
/// and not on how the records were cut into blocks. No pool spans two epochs.
class Batcher {
 public:
  using TooLong = LengthRule::TooLong;

  struct Options {
    BatchOptions batch;
    std::vector<int64_t> stage_tokens;  ///< Each stage's `batch.tokens`, if there are stages.
    TooLong too_long = TooLong::drop;
    uint64_t seed = 0;
    Cursor start;                           ///< The first block must begin at its epoch and record.
    uint64_t most_batches = UINT64_MAX;     ///< After so many batches it wants no more input.
    const Vocabularies* spelled = nullptr;  ///< Set for a model that reads spellings, and reads in both directions.
    size_t least_lane = 1;                  ///< A pool that has not so many tokens for each lane gets fewer lanes.
    int64_t most_kept = INT64_MAX;          ///< The most tokens a side that `TooLong::keep` keeps whole.
    CensusJudge::Options advice;
    bool guided = false;  ///< The blocks have links, for guided alignment.
    /// The curriculum, if there is one. The batches that a stage's records give beyond its `steps` are left out.
    std::span<const Stage> stages;
  };

  /// `datasets` are those that the records come from, and must outlive the batcher. Options that refuse a record for
  /// its length need a single dataset, since the error names the record's place in it.
  Batcher(std::span<const Dataset> datasets, const Options& options);

  std::optional<size_t> wanted() const { return left_ == 0 ? std::nullopt : std::optional<size_t>(0); }
  void push(size_t input, TokenBlock block);
  void finish(size_t /*input*/) { left_ = 0; }
  std::optional<Batch> pull();

 private:
  /// A block that the pool may have records of.
  struct Mark {
    uint64_t end = 0;  ///< The place in the epoch after its last record.
    uint64_t size = 0;
    Trail trail;
  };

  bool next_pool();
  /// A pool that joins records skips so many tokens of its first.
  std::unique_ptr<Pool> make_pool(uint64_t skip) const;
  /// Chooses the layout of a held-out set by its first record, and refuses a record that the layout cannot take.
  void suit_layout(const TokenBlock::Frame& frame);
  void add_record();
  /// The links that a record of the block has once it is cut to `fit`. They are valid until the next call.
  const std::vector<int32_t>& links_after_cut(int64_t record, const Fit& fit);
  [[noreturn]] void refuse_record(size_t record) const;
  void deal(bool ends_epoch);
  /// Leaves out the deal's batches that lie past the end of a stage of so many steps.
  void keep_to_stage_steps();
  void judge_census();
  void log_census() const;
  Batch make_batch();
  /// Works out where the stream stands after the deal.
  void close_deal();

  const Dataset& dataset_;
  std::string name_;
  Options options_;
  std::unique_ptr<Pool> pool_;  ///< None before the first block.
  size_t stage_ = 0;
  std::deque<Mark> marks_;
  std::optional<Spellings> spellings_;
  uint64_t left_;
  TokenBlock block_;
  size_t added_ = 0;  ///< How many of the block's records have gone to the pool.
  std::vector<int32_t> cut_source_;
  std::vector<int32_t> cut_target_;
  std::vector<int32_t> cut_links_;
  LinkCount link_count_;
  std::span<const Dataset> datasets_;
  bool judged_mix_ = false;                  ///< Whether a pool of the stage has been looked at for uneven tokens.
  std::optional<UseCounter> use_counter_;    ///< None for a held-out set.
  std::shared_ptr<const DatasetUses> uses_;  ///< Of each of the deal's batches.
  double text_bytes_ = 0;                    ///< Of the records that were added since the last batch.
  Census census_;                            ///< Counts the epoch so far, or as much of it as the batcher has seen.
  CensusJudge judge_;
  bool fresh_;  ///< It began at the stream's start, and has yet to log its census.

  bool has_records_ = false;  ///< A record has gone to a pool.
  bool only_chats_ = false;   ///< The set was to be joined, and has chats.
  Cursor cursor_;
  std::optional<Pool::Deal> deal_;
  bool deal_ends_epoch_ = false;
  Cursor after_deal_;
  uint64_t bad_alignments_ = 0;  ///< The records dropped for a bad alignment before `after_deal_`.
  size_t given_ = 0;             ///< How many of the deal's batches have been made.
  uint64_t records_given_ = 0;   ///< How many records end in the deal's batches so far.
};

}  // namespace flowtrain
