#pragma once

// Defines what a caller gives to a search: the requests, and the options that they share.

#include <cstdint>
#include <exception>
#include <stop_token>
#include <vector>

#include "gpu/random.h"

namespace flowtrain::gpu {

/// One text to translate or to continue.
struct SearchRequest {
  std::vector<int32_t> source;  ///< The source's ids, with its end token. Empty for a language model.
  std::vector<int32_t> prompt;  ///< The ids that the decoder reads first, after `start`.
  int64_t most_tokens = 0;      ///< How many new tokens it may get, the end token among them.
  uint64_t number = 0;          ///< Keys its random draws.
  int32_t start = -1;           ///< The first id that the decoder reads, or -1 for the end token.
  /// The only tokens that it may get, in ascending order and with no banned one. All requests of a search have one, or
  /// none.
  std::vector<int32_t> shortlist;
};

struct SearchOptions {
  int32_t end_token = 0;
  int beam = 1;
  /// Finished hypotheses compare by log-probability / length^penalty. The length counts the end token.
  float length_penalty = 1;
  float temperature = 0;  ///< 0 takes the likeliest tokens. Any other samples, and needs a beam of 1.
  float top_p = 1;        ///< Samples among the fewest likeliest tokens that have this much probability.
  Random random;
  bool stop_at_end = true;             ///< False makes the end token a token like any other, which the result keeps.
  std::vector<int32_t> banned_tokens;  ///< Distinct tokens that are never chosen. The others keep their probabilities.
  std::stop_token interrupt;
  std::vector<int32_t> stop_tokens;  ///< Tokens that end a text as the end token does.
  int64_t top_k =
      0;           ///< Samples among so many of the likeliest tokens, or with 0 among all. It applies before `top_p`.
  int n_best = 1;  ///< How many results a request gets at most. It must not pass `beam`.
  bool needs_scores = true;  ///< If false, the results of a greedy search may have any log-probabilities and scores.
};

/// One text that a search has found.
struct SearchResult {
  std::vector<int32_t> tokens;  ///< The new tokens, without the one that ended them.
  double log_probability = 0;   ///< That of the new tokens, with the one that ended them.
  double score = 0;             ///< The log-probability over the length's penalty.

  bool operator==(const SearchResult&) const = default;
};

/// A request's results, the best first. A request that allows no token has one, which is empty.
using SearchResults = std::vector<SearchResult>;

/// Ends a search, or other work on a model that changes nothing, once an interrupt is requested.
class Interrupted : public std::exception {};

}  // namespace flowtrain::gpu
