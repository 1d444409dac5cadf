#pragma once

#include "nodes/batching/pool.h"
#include "nodes/batching/tokenize.h"

namespace flowtrain {

/// Makes batches of tokenized records, a pool at a time. The batches depend on the records, the options and the seed,
/// and not on how the records were cut into blocks. No pool spans two epochs.
class Batcher {
 public:
  /// What to do with a record that has more than `length` tokens a side, in the `sentences` layout.
  enum class TooLong : std::uint8_t {
    drop,    ///< Or cut it, as `batch.too_long` says. Also one whose target alone overflows a batch.
    keep,    ///< Whole.
    refuse,  ///< Unless `batch.too_long` asks for a cut.
  };

  struct Options {
    BatchOptions batch;
    TooLong too_long = TooLong::drop;
    uint64_t seed = 0;
    Cursor start;                        ///< The first block must begin at its epoch and record.
    uint64_t most_batches = UINT64_MAX;  ///< After these it wants no more input.
  };

  /// `dataset` must outlive it.
  Batcher(const Dataset& dataset, const Options& options);

  std::optional<size_t> wanted() const { return left_ == 0 ? std::nullopt : std::optional<size_t>(0); }
  void push(size_t input, TokenBlock block);
  void finish(size_t /*input*/) { left_ = 0; }
  std::optional<Batch> pull();

 private:
  bool next_pool();
  void add_record();
  void deal(bool ends_epoch);
  void warn_of_drops();
  Batch make_batch();

  const Dataset& dataset_;
  Options options_;
  std::unique_ptr<Pool> pool_;
  uint64_t left_;
  TokenBlock block_;
  size_t added_ = 0;  ///< Of the block's records.
  std::vector<int32_t> cut_source_;
  std::vector<int32_t> cut_target_;
  bool warned_of_loss_ = false;

  Cursor cursor_;
  std::optional<Pool::Deal> deal_;
  bool deal_ends_epoch_ = false;
  size_t given_ = 0;            ///< Of the deal's batches.
  uint64_t records_given_ = 0;  ///< In them.
};

}  // namespace flowtrain
