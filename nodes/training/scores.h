#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <string>

namespace flowtrain {

/// How a model does on one held-out set.
struct Score {
  double loss = 0;      ///< Nats for each target token, with no smoothing.
  double accuracy = 0;  ///< The share of target tokens that it ranks first.

  /// Capped, since JSON has no infinity.
  double perplexity() const { return std::exp(std::fmin(loss, 700)); }
};

/// By the set's name.
using Scores = std::map<std::string, Score>;

/// What decides the best checkpoint.
struct Metric {
  enum class Kind : std::uint8_t { loss, perplexity, accuracy };

  Kind kind = Kind::loss;
  std::string set;  ///< Empty for the mean over all sets.

  /// Lower is better.
  double cost(const Scores& scores) const {
    double sum = 0;
    for (const auto& [name, score] : scores) {
      if (!set.empty() && name != set) continue;
      sum += kind == Kind::loss ? score.loss : kind == Kind::perplexity ? score.perplexity() : -score.accuracy;
    }
    return set.empty() ? sum / static_cast<double>(scores.size()) : sum;
  }
};

}  // namespace flowtrain
