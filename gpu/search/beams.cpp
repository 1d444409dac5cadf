#include "gpu/search/beams.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace flowtrain::gpu {

Beams::Beams(std::span<const SearchRequest* const> requests, const SearchOptions& options)
    : requests_(requests), options_(options), finished_(requests.size()) {
  for (size_t request = 0; request < requests.size(); ++request) open_.push_back({request});
}

void Beams::extend(std::span<const Candidate> candidates) {
  const std::vector<Hypothesis> parents = std::exchange(open_, {});
  const size_t each = candidates.size() / parents.size();
  ++length_;
  std::vector<Extension> extensions;
  for (size_t i = 0; i < parents.size(); ++i) {
    const Hypothesis& parent = parents[i];
    for (const Candidate& candidate : candidates.subspan(i * each, each)) {
      const double sum = parent.log_probability + candidate.log_probability;
      // The weights of a run that diverged give NaN, which has no order.
      extensions.push_back({{candidate.token, parent.last}, std::isnan(sum) ? -HUGE_VAL : sum});
    }
    if (i + 1 < parents.size() && parents[i + 1].request == parent.request) continue;
    std::ranges::stable_sort(extensions, std::greater(), &Extension::log_probability);
    choose(parent.request, extensions);
    extensions.clear();
  }
}

void Beams::choose(size_t request, std::span<const Extension> extensions) {
  const double divisor = std::pow(static_cast<double>(length_), options_.length_penalty);
  const bool at_limit = length_ == requests_[request]->most_tokens;
  Finished& finished = finished_[request];
  const size_t first_open = open_.size();
  const size_t first_node = nodes_.size();
  const auto beam = static_cast<size_t>(options_.beam);
  for (size_t rank = 0; rank < extensions.size() && open_.size() - first_open < beam; ++rank) {
    const Extension& extension = extensions[rank];
    if (!at_limit && !ends(extension.node.token)) {
      open_.push_back({request, static_cast<int32_t>(nodes_.size()), extension.log_probability});
      nodes_.push_back(extension.node);
    } else if (rank < beam) {
      const double score = extension.log_probability / divisor;
      ++finished.count;
      finished.best.insert(std::ranges::upper_bound(finished.best, score, std::greater(), &Ending::score),
                           {extension, score});
      if (std::ssize(finished.best) > options_.n_best) finished.best.pop_back();
    }
  }
  if (open_.size() > first_open && finished.count >= options_.beam &&
      open_[first_open].log_probability / divisor <= finished.best.front().score) {
    open_.resize(first_open);
    nodes_.resize(first_node);
  }
}

SearchResults Beams::results(size_t request) const {
  SearchResults results;
  for (const auto& [extension, score] : finished_[request].best) {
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
