#pragma once

// Keeps the books of a beam search and samples tokens, on the host. `Searcher` runs the model that scores them.

#include <algorithm>
#include <span>
#include <vector>

#include "gpu/kernel_args.h"
#include "gpu/search/request.h"

namespace flowtrain::gpu {

/// The hypotheses of a batch of requests, on the host. They all grow together, a token at a time. Greedy search and
/// sampling are beams of 1.
///
/// A request ends when `beam` hypotheses have finished and no open one scores better as it stands, or at its
/// `most_tokens`, where the open ones compete with the finished.
class Beams {
 public:
  static constexpr int32_t none = -1;

  /// A token that the decoder is given. Nodes are numbered in the order of their making, and keep their numbers.
  struct Node {
    int32_t token = 0;
    int32_t parent = none;
  };

  struct Hypothesis {
    size_t request = 0;
    int32_t last = none;  ///< Its newest node.
    double log_probability = 0;
  };

  /// Each request starts with one empty hypothesis, and must allow at least one token.
  Beams(std::span<const SearchRequest* const> requests, const SearchOptions& options);

  /// The open hypotheses, by request. The search is over when there are none.
  const std::vector<Hypothesis>& open() const { return open_; }
  /// The tokens in each open hypothesis.
  int64_t length() const { return length_; }
  const Node& node(int32_t number) const { return nodes_[number]; }

  /// Grows the hypotheses by one token. `candidates` holds equally many for each open hypothesis, in the order of
  /// `open()`.
  void extend(std::span<const Candidate> candidates);
  /// The `n_best` best finished hypotheses of a request.
  SearchResults results(size_t request) const;

 private:
  struct Extension {
    Node node;
    double log_probability = 0;
  };

  struct Ending {
    Extension extension;
    double score = 0;
  };

  struct Finished {
    int count = 0;
    std::vector<Ending> best;  ///< The best is first, and of two equals the earlier.
  };

  /// `extensions` are all of one request, the likeliest first.
  void choose(size_t request, std::span<const Extension> extensions);
  bool ends(int32_t token) const {
    return options_.stop_at_end && (token == options_.end_token || std::ranges::count(options_.stop_tokens, token) > 0);
  }

  std::span<const SearchRequest* const> requests_;
  SearchOptions options_;
  int64_t length_ = 0;
  std::vector<Node> nodes_;
  std::vector<Hypothesis> open_;
  std::vector<Finished> finished_;
};

/// The token at `uniform`, in [0, 1), of softmax(logits / temperature) cut to `top_k` and `top_p`.
int32_t draw_token(std::span<const float> logits, const SearchOptions& options, double uniform);

}  // namespace flowtrain::gpu
