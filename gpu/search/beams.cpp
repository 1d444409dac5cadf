#include "gpu/search/beams.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace flowtrain::gpu {

void Beam::extend(std::span<const Candidate> candidates) {
  const size_t each = candidates.size() / open_.size();
  ++length_;
  extensions_.clear();
  for (size_t i = 0; i < candidates.size(); ++i) {
    const Hypothesis& parent = open_[i / each];
    const double sum = parent.log_probability + candidates[i].log_probability;
    // The weights of a run that diverged give NaN, which has no order.
    const Extension extension{{candidates[i].token, parent.last}, std::isnan(sum) ? -HUGE_VAL : sum};
    extensions_.insert(
        std::ranges::upper_bound(extensions_, extension.log_probability, std::greater(), &Extension::log_probability),
        extension);
  }
  choose();
}

void Beam::choose() {
  const auto score_of = [&](double sum) {
    return sum / std::pow(static_cast<double>(length_), options_.length_penalty);
  };
  const bool at_limit = length_ == most_tokens_;
  const auto beam = static_cast<size_t>(options_.beam);
  open_.clear();
  for (size_t rank = 0; rank < extensions_.size() && open_.size() < beam; ++rank) {
    const Extension& extension = extensions_[rank];
    if (!at_limit && !ends(extension.node.token)) {
      open_.push_back({static_cast<int32_t>(nodes_.size()), extension.log_probability});
      nodes_.push_back(extension.node);
    } else if (rank < beam) {
      const double score = score_of(extension.log_probability);
      ++finished_;
      best_.insert(std::ranges::upper_bound(best_, score, std::greater(), &Ending::score), {extension, score});
      if (std::ssize(best_) > options_.n_best) best_.pop_back();
    }
  }
  if (!open_.empty() && finished_ >= options_.beam && score_of(open_.front().log_probability) <= best_.front().score)
    open_.clear();
}

SearchResults Beam::results() const {
  SearchResults results;
  for (const auto& [extension, score] : best_) {
    std::vector<int32_t> tokens;
    if (!ends(extension.node.token)) tokens.push_back(extension.node.token);
    for (int32_t at = extension.node.parent; at != none; at = nodes_[at].parent) tokens.push_back(nodes_[at].token);
    std::ranges::reverse(tokens);
    results.push_back({std::move(tokens), extension.log_probability, score});
  }
  return results;
}

int32_t draw_token(std::span<const float> logits, const SearchOptions& options, double uniform) {
  struct Choice {
    int32_t token;
    float weight;
  };
  const auto top = std::ranges::max_element(logits);
  std::vector<Choice> choices;
  choices.reserve(logits.size());
  double total = 0;
  for (const float logit : logits) {
    choices.push_back({static_cast<int32_t>(choices.size()), std::exp((logit - *top) / options.temperature)});
    total += choices.back().weight;
  }
  if (!std::isfinite(total)) return static_cast<int32_t>(top - logits.begin());

  if (options.top_k > 0 && options.top_k < std::ssize(choices)) {
    const auto likelier = [](const Choice& a, const Choice& b) {
      return std::pair(b.weight, a.token) < std::pair(a.weight, b.token);
    };
    std::ranges::partial_sort(choices, choices.begin() + options.top_k, likelier);
    choices.resize(options.top_k);
    total = 0;
    for (const Choice& choice : choices) total += choice.weight;
  }
  if (options.top_p < 1) {
    // Tokens this unlikely hold less than 1 - top_p even together, so they need no sorting.
    const double least = (1.0 - options.top_p) * total / static_cast<double>(logits.size());
    std::erase_if(choices, [&](const Choice& choice) { return choice.weight < std::min(least, 1.0); });
    std::ranges::stable_sort(choices, std::greater(), &Choice::weight);
    const double wanted = options.top_p * std::exchange(total, 0);
    size_t kept = 0;
    while (kept < choices.size() && total < wanted) total += choices[kept++].weight;
    choices.resize(kept);
  }
  double left = uniform * total;
  for (const Choice& choice : choices) {
    left -= choice.weight;
    if (left < 0) return choice.token;
  }
  return static_cast<int32_t>(top - logits.begin());  // Rounding left a crumb.
}

}  // namespace flowtrain::gpu
