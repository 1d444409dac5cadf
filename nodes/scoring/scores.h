#pragma once

// These types hold a model's scores on held-out sets, the options for scoring, and the metric that picks the best
// checkpoint.

#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain {

/// How a model's own outputs compare with a set's targets.
struct TextScore {
  double exact_match = 0;  ///< The share of outputs that have the target's words, from 0 to 1.
  double bleu = 0;         ///< BLEU, from 0 to 100.
  double chrf = 0;         ///< chrF, from 0 to 100.
};

/// The shares of a multiple-choice set's questions that a model answers rightly.
struct ChoiceScore {
  double accuracy = 0;             ///< It takes the choice with the highest log-probability.
  double normalized_accuracy = 0;  ///< It takes the one with the highest log-probability for each character.
};

/// How a model does on one held-out set.
struct Score {
  double loss = 0;                      ///< Nats for each target token, with no smoothing.
  double accuracy = 0;                  ///< The share of target tokens that it ranks first.
  std::optional<TextScore> text;        ///< None unless the set was decoded.
  std::optional<double> bits_per_byte;  ///< None in the scores that an earlier release stored.
  std::optional<ChoiceScore> choices;

  /// Sets `bits_per_byte`, given how many tokens the loss is the mean of, and how many bytes they spell.
  void count_bits(double tokens, double bytes);
  /// The exponential of the loss. It is capped, since JSON has no infinity.
  double perplexity() const { return std::exp(std::fmin(loss, 700)); }
  /// The name and value of each metric that the score has, in the order of `Metric::names`.
  std::vector<std::pair<std::string_view, double>> figures() const;
  /// The score as text for a person, such as "loss 1.2000, perplexity 3.32, accuracy 71.00%".
  std::string describe(std::string_view separator) const;
};

/// Each held-out set's score, by the set's name.
using Scores = std::map<std::string, Score>;

/// How BLEU divides a text into words, as sacreBLEU's tokenizers of these names do.
enum class BleuTokenizer : std::uint8_t { mteval_13a, chinese, international, characters };
inline constexpr std::array<std::string_view, 4> bleu_tokenizer_names{"13a", "zh", "intl", "char"};

/// How held-out sets are scored.
struct ScoringOptions {
  static constexpr int widest_beam = 64;

  bool decodes = false;    ///< Whether to compare the model's own outputs with the targets.
  bool by_record = false;  ///< Whether each record's log-probability will be asked for.
  int beam = 1;
  bool allow_unknown = false;              ///< Whether an output may hold the unknown token.
  std::optional<BleuTokenizer> tokenizer;  ///< None to choose by each set's targets.
  int64_t max_length = INT64_MAX;          ///< The most tokens of a side that is scored whole.
  uint64_t max_records = UINT64_MAX;       ///< The most records of each validation set, from its start.
  size_t samples = 0;                      ///< How many outputs to log at each validation.
};

/// What decides the best checkpoint.
struct Metric {
  enum class Kind : std::uint8_t {
    loss,
    perplexity,
    accuracy,
    exact_match,
    bleu,
    chrf,
    bits_per_byte,
    choice_accuracy,
    choice_accuracy_norm
  };
  static constexpr std::array<std::string_view, 9> names{
      "loss", "perplexity",    "accuracy",        "exact_match",         "bleu",
      "chrf", "bits_per_byte", "choice_accuracy", "choice_accuracy_norm"};

  Kind kind = Kind::loss;
  std::string set;  ///< Empty for the mean over all sets that have the metric.

  bool needs_text() const { return kind >= Kind::exact_match && kind <= Kind::chrf; }
  bool needs_choices() const { return kind >= Kind::choice_accuracy; }
  bool rises() const { return kind >= Kind::accuracy && kind != Kind::bits_per_byte; }
  /// Turns a value of this metric into a cost, for which lower is better.
  double cost(double value) const { return rises() ? -value : value; }
  double cost(const Scores& scores) const;
};

}  // namespace flowtrain
