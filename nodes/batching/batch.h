#pragma once

// These types describe a batch, the options that shape it, and a place in the stream of batches from which a run can
// resume.

#include <cstdint>

#include <algorithm>
#include <array>
#include "gpu/token_batch.h"
#include "nodes/batching/dataset_use.h"
#include "nodes/corpus/blocks.h"
#include "nodes/curriculum/bookmark.h"

namespace flowtrain {

/// The job's `[batch]`.
struct BatchOptions {
  enum class Layout : std::uint8_t { sentences, blocks, stream, packed };
  /// What becomes of a record with more than `length` tokens a side, or a target of more than `tokens`.
  enum class TooLong : std::uint8_t { drop, keep_start, keep_end };
  static constexpr std::array layout_names{"sentences", "blocks", "stream", "packed"};
  static constexpr std::array too_long_names{"drop", "keep_start", "keep_end"};
  static constexpr int64_t no_limit = INT32_MAX;

  Layout layout = Layout::sentences;
  int64_t tokens = no_limit;  ///< Target tokens in a batch.
  int64_t sequences = no_limit;
  int64_t length = 256;    ///< Tokens a side in a sequence, the end token among them.
  int64_t pool = 4000000;  ///< Tokens a side that are sorted or shuffled together.
  TooLong too_long = TooLong::drop;
  uint64_t sortagrad = 0;       ///< In so many first epochs, each pool gives its shortest records first.
  bool mask_documents = false;  ///< In `blocks`, each record's part of a block is a sequence of its own.

  /// Whether records are joined end to end.
  bool joins_records() const { return layout == Layout::blocks || layout == Layout::stream; }
  /// How many sequences a whole batch has, where records are joined.
  int64_t whole_sequences() const { return std::clamp<int64_t>(tokens / length, 1, sequences); }
};

/// What the links of a pair's third field number, where training uses them.
enum class LinkUnit : std::uint8_t { none, words, tokens };

/// A place in the stream of batches: where a pool begins, and how far into it. From it a Batcher gives what follows.
struct Cursor {
  uint64_t epoch = 0;
  uint64_t record = 0;       ///< The pool's first record, by its place among those that the epoch keeps.
  uint64_t token = 0;        ///< How many of the first record's tokens belong to earlier pools.
  uint64_t batches = 0;      ///< How many of the pool's batches are done.
  uint64_t too_long = 0;     ///< How many records were dropped for their length before the pool, over all epochs.
  Bookmark bookmark;         ///< The place in the mix of the pool's first record.
  uint64_t stage_steps = 0;  ///< In a stage that ends after so many steps, how many it had before the pool.

  bool operator==(const Cursor&) const = default;
};

/// What one optimizer step trains on. One with no tokens only marks the end of a stage whose last records were all
/// dropped.
struct Batch {
  gpu::TokenBatch tokens;
  uint64_t digest = 0;   ///< A hash of `tokens`.
  Cursor next;           ///< Where the stream stands after this batch. Its epoch moves on with an epoch's last batch.
  uint64_t records = 0;  ///< How many records end in it.
  uint64_t records_into_epoch = 0;  ///< How many of the epoch's records are used or dropped, with this batch.
  /// How many records were dropped for their length, over all epochs, up to the end of this batch's pool.
  uint64_t too_long = 0;
  /// How many records were dropped for a bad alignment, over all epochs, up to the end of this batch's pool.
  uint64_t bad_alignments = 0;
  uint64_t lost_tokens = 0;  ///< What its pool lost to drops and cuts, if it is the pool's first batch.
  size_t stage = 0;
  bool ends_epoch = false;
  std::vector<Account> accounts;  ///< Each dataset's account so far.
  /// What it has of each dataset, as its share of its pool. Null in a held-out set, and in an empty batch.
  std::shared_ptr<const DatasetUses> uses;
  double text_bytes = 0;  ///< In a held-out set, these add up to the bytes that the scored tokens spell.

  bool empty() const { return tokens.target.count() == 0; }
  size_t bytes() const {
    return sizeof(*this) + tokens.bytes() + accounts.size() * (sizeof(Account) + sizeof(Bookmark::Lane));
  }
};

}  // namespace flowtrain
