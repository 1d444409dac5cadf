#include "nodes/scoring/scores.h"

#include <fmt/core.h>

#include <numbers>

namespace flowtrain {

void Score::count_bits(double tokens, double bytes) {
  if (bytes > 0) bits_per_byte = loss * tokens / bytes / std::numbers::ln2;
}

std::vector<std::pair<std::string_view, double>> Score::figures() const {
  using Kind = Metric::Kind;
  std::vector<std::pair<std::string_view, double>> named;
  const auto add = [&](Kind kind, double value) {
    named.emplace_back(Metric::names.at(static_cast<size_t>(kind)), value);
  };
  add(Kind::loss, loss);
  add(Kind::perplexity, perplexity());
  add(Kind::accuracy, accuracy);
  if (text) {
    add(Kind::exact_match, text->exact_match);
    add(Kind::bleu, text->bleu);
    add(Kind::chrf, text->chrf);
  }
  if (bits_per_byte) add(Kind::bits_per_byte, *bits_per_byte);
  if (choices) {
    add(Kind::choice_accuracy, choices->accuracy);
    add(Kind::choice_accuracy_norm, choices->normalized_accuracy);
  }
  return named;
}

std::string Score::describe(std::string_view separator) const {
  std::string line = fmt::format("loss {1:.4f}{0}perplexity {2:.4g}{0}accuracy {3:.2f}%", separator, loss, perplexity(),
                                 100 * accuracy);
  if (text)
    line += fmt::format("{0}exact_match {1:.2f}%{0}bleu {2:.2f}{0}chrf {3:.2f}", separator, 100 * text->exact_match,
                        text->bleu, text->chrf);
  if (bits_per_byte) line += fmt::format("{}bits_per_byte {:.4f}", separator, *bits_per_byte);
  if (choices)
    line += fmt::format("{0}choice_accuracy {1:.2f}%{0}choice_accuracy_norm {2:.2f}%", separator,
                        100 * choices->accuracy, 100 * choices->normalized_accuracy);
  return line;
}

double Metric::cost(const Scores& scores) const {
  double sum = 0;
  double count = 0;
  for (const auto& [name, score] : scores) {
    for (const auto& [figure, value] : score.figures()) {
      if (figure != names.at(static_cast<size_t>(kind)) || (!set.empty() && name != set)) continue;
      sum += cost(value);
      ++count;
    }
  }
  return count > 0 ? sum / count : 0;
}

}  // namespace flowtrain
