#pragma once

// These functions make each kind of modifier, from options that must be valid. docs/reference/modifiers.md says what
// each does.

#include "nodes/curriculum/modifiers/tokenizers.h"
#include "nodes/curriculum/modify.h"

namespace flowtrain::modifiers {

using ModifierPointer = std::shared_ptr<const Modifier>;

/// A range of counts, with both ends included.
struct CountRange {
  size_t least;
  size_t most;
};

/// Text with holes for a source word and for target words.
struct Template {
  enum class Hole : std::uint8_t { none, source, target };

  struct Part {
    std::string text;
    Hole hole = Hole::none;  ///< The hole that follows `text`.
  };

  /// Holes are `{src}` and `{trg}`, and a doubled brace is a brace. Throws std::invalid_argument for any other brace.
  explicit Template(std::string_view text);

  bool has(Hole hole) const { return std::ranges::find(parts, hole, &Part::hole) != parts.end(); }

  std::vector<Part> parts;
};

ModifierPointer upper_case(double probability);
ModifierPointer title_case(double probability);
ModifierPointer remove_end_punct(double probability);

/// The kinds of typo, in the order in which they are tried.
inline constexpr std::array<std::string_view, 9> typo_kinds{"char_swap",    "missing_char",  "extra_char",
                                                            "nearby_char",  "similar_char",  "skipped_space",
                                                            "random_space", "repeated_char", "unichar"};
/// The chance of each kind in a chosen record.
using TypoChances = std::array<double, typo_kinds.size()>;
ModifierPointer typos(double probability, const TypoChances& chances);

struct NoiseOptions {
  CountRange word_length{2, 5};
  size_t max_words = 6;
};
ModifierPointer noise(double probability, const NoiseOptions& options);

ModifierPointer merge(double probability, CountRange lines);

/// `text` must have no hole for the source.
ModifierPointer prefix(double probability, CountRange words, Template text);

/// How one side's words become text again, and that text tokens.
struct Retokenizer {
  enum class Join : std::uint8_t { spaces, icu, moses };

  Join join = Join::spaces;
  TokenizerPointer tokenizer = spaces_tokenizer();
  std::string language;  ///< For Moses.
};
ModifierPointer retokenize(Retokenizer source, Retokenizer target);

struct TagOptions {
  Retokenizer source;
  Retokenizer target;
  bool keeps_alignment = false;
  Template text;  ///< The template must have both holes.
  /// The modes' weights. Unless the probability is 0, one is above 0.
  double augment = 0;
  double replace = 0;
  double tag = 1;
};
/// `probability` applies to each word, and not to each record.
ModifierPointer tags(double probability, TagOptions options);

}  // namespace flowtrain::modifiers
