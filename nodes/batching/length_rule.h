#pragma once

// One rule says whether a record is kept whole, cut, dropped or refused for its length.

#include <cstdint>

#include "nodes/batching/batch.h"

namespace flowtrain {

/// What becomes of one record for its length.
struct Fit {
  enum class Kind : std::uint8_t { whole, cut, dropped, refused };

  Kind kind = Kind::whole;
  // `source` and `target` are how many tokens are left of the record, with the end tokens.
  int64_t source = 0;
  int64_t target = 0;
  int64_t prompt = 0;             ///< How many of the first tokens left in the target are not scored.
  int64_t lost = 0;               ///< How many tokens the two sides lose together.
  bool shares_token = false;      ///< One token has the prompt's end and the completion's start.
  bool loses_completion = false;  ///< A cut has left only its end token to score.

  int64_t scored() const { return kind == Kind::dropped ? 0 : target - prompt; }
};

/// Decides what becomes of a record for its length, for the batch node and for `check` alike.
struct LengthRule {
  /// What to do with a record that has more than `length` tokens a side, where records are not joined.
  enum class TooLong : std::uint8_t {
    drop,    ///< Drops or cuts it, as `batch.too_long` says. A target that alone overflows a batch is too long as well.
    keep,    ///< Keeps it whole up to `most_kept` tokens. Past that, refuses it unless `batch.too_long` asks for a cut.
    refuse,  ///< Refuses it, unless `batch.too_long` asks for a cut.
  };

  BatchOptions batch;
  TooLong too_long = TooLong::drop;
  int64_t most_kept = INT64_MAX;

  /// What becomes of a record with so many tokens. A language model's `source` is 0.
  Fit fit(int64_t source, int64_t target, int64_t prompt) const;
  /// What becomes of a chat with so many tokens, which has lost `lost` more with the turns that were cut from it.
  Fit fit_chat(int64_t tokens, int64_t unscored, int64_t lost) const;
  /// The most tokens that a target keeps.
  int64_t most_target() const;
};

/// Where a model that repeats itself is stopped, if its two sides share a vocabulary. `source` has its end token.
inline int64_t most_output_tokens(int64_t source) { return 3 * source + 32; }

}  // namespace flowtrain
