#include "nodes/scoring/scores.h"

#include <fmt/core.h>

namespace flowtrain {

std::vector<std::pair<std::string_view, double>> Score::figures() const {
  std::vector<double> values{loss, perplexity(), accuracy};
  if (text) values.insert(values.end(), {text->exact_match, text->bleu, text->chrf});
  std::vector<std::pair<std::string_view, double>> named;
  named.reserve(values.size());
  for (const double value : values) named.emplace_back(Metric::names.at(named.size()), value);
  return named;
}

std::string Score::describe(std::string_view separator) const {
  std::string line = fmt::format("loss {1:.4f}{0}perplexity {2:.4g}{0}accuracy {3:.2f}%", separator, loss, perplexity(),
                                 100 * accuracy);
  if (!text) return line;
  return line + fmt::format("{0}exact_match {1:.2f}%{0}bleu {2:.2f}{0}chrf {3:.2f}", separator, 100 * text->exact_match,
                            text->bleu, text->chrf);
}

double Metric::cost(const Scores& scores) const {
  double sum = 0;
  for (const auto& [name, score] : scores) {
    if (set.empty() || name == set) sum += cost(score.figures().at(static_cast<size_t>(kind)).second);
  }
  return set.empty() ? sum / static_cast<double>(scores.size()) : sum;
}

}  // namespace flowtrain
