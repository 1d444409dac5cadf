#pragma once

// Each value of `batch.layout` has its own kind of pool, behind one interface.

#include <memory>
#include <optional>

#include "gpu/random.h"
#include "nodes/batching/batch.h"

namespace flowtrain {

/// A bit that an id may have on its way to a batch. Where records are joined, it marks an end token that does not end
/// its record. Elsewhere it marks a token that is not scored.
inline constexpr int32_t token_mark = 1 << 30;
inline bool has_mark(int32_t id) { return id >= token_mark; }
inline int32_t without_mark(int32_t id) { return has_mark(id) ? id - token_mark : id; }

/// Moves the marks of the batch's targets to its `scored`, if it has any, and `unscored` with them.
void take_marks(gpu::TokenBatch& batch);

/// A record's tokens. Each side ends with its end token, or a chat with its last stop token.
struct RecordTokens {
  std::span<const int32_t> source;  ///< Empty for a language model.
  std::span<const int32_t> target;
  int32_t prompt = 0;  ///< How many of the target's first tokens are a prompt.
  int32_t start = -1;  ///< What the model reads before the target, or -1 for the end token.
  const std::vector<int32_t>* links =
      nullptr;                 ///< Set for every record or for none, as `gpu::TokenBatch::links` has them.
  bool starts_itself = false;  ///< The model reads the target's first token in place of the end token before it.
};

/// A batch layout: gathers records, and deals them out as batches.
///
/// Add records until it is `full` or the epoch ends; then `deal`, `fill` each batch, and `release`. A full pool keeps
/// something back for the next, so that every batch of its own is whole and an epoch's last pool is never empty.
class Pool {
 public:
  /// What a deal uses up.
  struct Deal {
    size_t batches = 0;
    uint64_t records = 0;      ///< The records that end in the deal, dropped ones too.
    uint64_t dropped = 0;      ///< The records that were dropped as too long.
    uint64_t next_token = 0;   ///< The next pool's Cursor::token.
    uint64_t tokens = 0;       ///< How many tokens were dealt. It is set only where records are joined.
    uint64_t lost_tokens = 0;  ///< How many tokens were lost to drops and cuts.
  };

  virtual ~Pool() = default;

  /// Adds a record. Where records are joined, its target must stay valid for as long as the pool is then full.
  virtual void add(const RecordTokens& record) = 0;
  /// Counts a record that is left out for its length.
  virtual void pass_over() = 0;
  /// Counts the tokens that the last record lost, all or some.
  virtual void lose(uint64_t /*tokens*/) {}
  virtual bool full() const = 0;
  /// Divides the pool into batches. With `everything`, keeps nothing back, and the last batch may be short. With no
  /// `random`, shuffles nothing.
  virtual Deal deal(bool everything, const std::optional<Random>& random) = 0;
  /// Sets the tokens and the count of records in `batch` to those of the deal's batch `index`.
  virtual void fill(size_t index, Batch& batch) const = 0;
  /// Forgets what was dealt.
  virtual void release() = 0;
};

/// Makes a pool in which each record is one sequence. Records of like length share a batch, or in the `packed` layout
/// those that fill it, and the batches are shuffled.
std::unique_ptr<Pool> make_sentence_pool(const BatchOptions& options);

/// Makes a pool that joins records end to end, and cuts them into sequences that are shuffled. It skips the first
/// `skip` tokens of its first record.
std::unique_ptr<Pool> make_block_pool(const BatchOptions& options, uint64_t skip);

struct LaneOptions {
  bool mirrored = false;    ///< Whether to fill in TokenBatch::mirror.
  size_t least_tokens = 1;  ///< A pool that has not so many for each lane gets fewer lanes.
};

/// Makes a pool that joins records end to end, and cuts them into even lanes. Each batch has the next stretch of every
/// lane.
std::unique_ptr<Pool> make_stream_pool(const BatchOptions& options, uint64_t skip, const LaneOptions& lanes);

}  // namespace flowtrain
