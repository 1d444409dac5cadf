#pragma once

#include <cstdint>

#include "nodes/batching/batch.h"

namespace flowtrain {

/// What becomes of one record for its length.
struct Fit {
  enum class Kind : std::uint8_t { whole, cut, dropped, refused };

  Kind kind = Kind::whole;
  // What is left of it, with the end tokens.
  int64_t source = 0;
  int64_t target = 0;
  int64_t prompt = 0;             ///< How many of those first target tokens are not scored.
  int64_t lost = 0;               ///< Tokens of both sides.
  bool loses_completion = false;  ///< A cut has left only its end token to score.
};

/// Decides that, for the batch node and for `check` alike.
struct LengthRule {
  /// What to do with a record that has more than `length` tokens a side, in the `sentences` layout.
  enum class TooLong : std::uint8_t {
    drop,    ///< Or cut it, as `batch.too_long` says. Also one whose target alone overflows a batch.
    keep,    ///< Whole up to `most_kept` tokens, and past that as for `refuse`.
    refuse,  ///< Unless `batch.too_long` asks for a cut.
  };

  BatchOptions batch;
  TooLong too_long = TooLong::drop;
  int64_t most_kept = INT64_MAX;

  /// Of a record with so many tokens. A language model's `source` is 0.
  Fit fit(int64_t source, int64_t target, int64_t prompt) const;
};

/// Where a model that repeats itself is stopped, if its two sides share a vocabulary. `source` has its end token.
inline int64_t most_output_tokens(int64_t source) { return 3 * source + 32; }

}  // namespace flowtrain
