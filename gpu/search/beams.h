#pragma once

// Keeps the books of a beam search and samples tokens, on the host. `Searcher` runs the model that scores them.

#include <algorithm>
#include <span>
#include <vector>

#include "gpu/kernel_args.h"
#include "gpu/search/request.h"

namespace flowtrain::gpu {

/// The hypotheses of one request, on the host. They all grow together, a token at a time. Greedy search and sampling
/// are beams of 1.
///
/// The search ends when `beam` hypotheses have finished and no open one scores better as it stands, or at the request's
/// `most_tokens`, where the open ones compete with the finished.
class Beam {
 public:
  static constexpr int32_t none = -1;

  /// A token that the decoder is given. Nodes are numbered in the order of their making, and keep their numbers.
  struct Node {
    int32_t token = 0;
    int32_t parent = none;
  };

  struct Hypothesis {
    int32_t last = none;  ///< Its newest node.
    double log_probability = 0;
  };

  /// It starts with one empty hypothesis. `most_tokens` must be at least 1, and `options` must outlive the beam.
  Beam(int64_t most_tokens, const SearchOptions& options) : most_tokens_(most_tokens), options_(options) {}

  /// The open hypotheses, whose last nodes are the newest, in order. The search is over when there are none.
  const std::vector<Hypothesis>& open() const { return open_; }
  /// The tokens in each open hypothesis.
  int64_t length() const { return length_; }
  const Node& node(int32_t number) const { return nodes_[number]; }

  /// Grows the hypotheses by one token. `candidates` holds equally many for each open hypothesis, in the order of
  /// `open()`.
  void extend(std::span<const Candidate> candidates);
  /// The `n_best` best finished hypotheses.
  SearchResults results() const;

 private:
  struct Extension {
    Node node;
    double log_probability = 0;
  };

  struct Ending {
    Extension extension;
    double score = 0;
  };

  /// Opens or finishes the likeliest of `extensions_`, which are in that order.
  void choose();
  bool ends(int32_t token) const {
    return options_.stop_at_end && (token == options_.end_token || std::ranges::count(options_.stop_tokens, token) > 0);
  }

  int64_t most_tokens_;
  const SearchOptions& options_;
  int64_t length_ = 0;
  std::vector<Node> nodes_;
  std::vector<Hypothesis> open_{1};
  std::vector<Extension> extensions_;
  int finished_ = 0;
  std::vector<Ending> best_;  // The best is first, and of two equals the earlier.
};

/// The token at `uniform`, in [0, 1), of softmax(logits / temperature) cut to `top_k` and `top_p`.
int32_t draw_token(std::span<const float> logits, const SearchOptions& options, double uniform);

}  // namespace flowtrain::gpu
