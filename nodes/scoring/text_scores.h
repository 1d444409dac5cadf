#pragma once

// A model's outputs are scored here by BLEU, chrF and exact match.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "nodes/scoring/scores.h"

namespace flowtrain {

/// Compares a corpus of outputs with their references. BLEU and chrF are those that sacreBLEU 2 gives by default:
/// `case:mixed|eff:no|smooth:exp` and `case:mixed|eff:yes|nc:6|nw:0|space:no`.
class TextScorer {
 public:
  explicit TextScorer(BleuTokenizer tokenizer = BleuTokenizer::mteval_13a) : tokenizer_(tokenizer) {}

  /// Adds one output with its references. All must be valid UTF-8, and there must be at least one reference.
  void add(std::string_view output, std::span<const std::string_view> references);
  void add(std::string_view output, std::string_view reference) { add(output, {&reference, 1}); }
  TextScore score() const;

  /// The counts of the n-grams of one length.
  struct Counts {
    uint64_t output = 0;
    uint64_t reference = 0;
    uint64_t shared = 0;
  };

 private:
  void add_words(const std::vector<std::u32string>& texts);
  void add_characters(std::vector<std::u32string> texts);
  double bleu() const;

  BleuTokenizer tokenizer_;

  std::array<Counts, 4> words_{};
  std::array<Counts, 6> characters_{};
  uint64_t pairs_ = 0;
  uint64_t matches_ = 0;
};

/// Whether `tokenizer` finds at least four words in `text`. BLEU is 0 on a corpus in which no text has four.
bool has_four_words(BleuTokenizer tokenizer, std::string_view text);

}  // namespace flowtrain
