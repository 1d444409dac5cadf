// The cleaner `gopher_quality` drops a document that is no running text, by the rules of Rae et al., "Scaling Language
// Models: Methods, Analysis & Insights from Training Gopher" (2021).

#include "nodes/corpus/clean/rules.h"
#include "nodes/corpus/clean/text/tokens.h"

namespace flowtrain {
namespace {

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t place = text.find(part); place != std::string_view::npos; place = text.find(part, place + part.size()))
    ++count;
  return count;
}

/// Whether a character makes no word. These are the ones that FineWeb's counts leave out.
bool is_symbol(char32_t code, uint16_t classes) {
  if ((classes & CharClass::letter) != 0) return false;
  if (code < 0xa0) return (classes & CharClass::digit) == 0;
  return (classes & CharClass::terminal) != 0 ||
         std::u32string_view(U"«´»–—’“”„…∶━►、〈〉《》「」【】％（），１：；～").find(code) !=
             std::u32string_view::npos;
}

class QualityRules {
 public:
  explicit QualityRules(CleanerTable& table)
      : min_words_(table.integer("min_words", 50, 0, 1 << 30)),
        max_words_(table.integer("max_words", 100000, static_cast<int64_t>(min_words_), 1 << 30)),
        min_word_length_(table.real("min_word_length", 3, 0, 1e6)),
        max_word_length_(table.real("max_word_length", 10, min_word_length_, 1e6)),
        max_symbols_(table.real("max_symbols", 0.1, 0, 1e6)),
        max_bullet_lines_(table.real("max_bullet_lines", 0.9, 0, 1)),
        max_ellipsis_lines_(table.real("max_ellipsis_lines", 0.3, 0, 1)),
        min_letter_words_(table.real("min_letter_words", 0.8, 0, 1)),
        min_stop_words_(table.integer("min_stop_words", 2, 0, 1 << 30)),
        has_own_stop_words_(table.has("stop_words")) {
    if (has_own_stop_words_) stop_words_ = table.texts("stop_words");
  }

  Broken operator()(std::string_view text, size_t /*side*/) const {
    const std::vector<std::string_view> tokens = tokens_of(text);
    const Counts counts = count(tokens);
    // The bounds that describe English do not apply to a script that has no spaces.
    const bool unspaced = 2 * counts.unspaced > counts.words;
    if (counts.words < min_words_) return "min_words";
    if (counts.words > max_words_) return "max_words";
    if (!unspaced && share_of(counts.characters, counts.words) < min_word_length_) return "min_word_length";
    if (share_of(counts.characters, counts.words) > max_word_length_) return "max_word_length";
    const size_t symbols = std::max(occurrences(text, "#"), occurrences(text, "...") + occurrences(text, "…"));
    if (share_of(symbols, tokens.size()) > max_symbols_) return "max_symbols";
    if (const Broken broken = check_lines(text)) return broken;
    if (share_of(counts.lettered, tokens.size()) < min_letter_words_) return "min_letter_words";
    return (has_own_stop_words_ || !unspaced) && !has_stop_words(tokens) ? "min_stop_words" : nullptr;
  }

 private:
  struct Counts {
    size_t words = 0;
    size_t characters = 0;  ///< Of the words.
    size_t lettered = 0;
    size_t unspaced = 0;
  };

  static Counts count(const std::vector<std::string_view>& tokens) {
    const CharClasses classes;
    Counts counts;
    for (std::string_view token : tokens) {
      size_t characters = 0;
      uint16_t found = 0;
      bool is_word = false;
      for (; !token.empty(); ++characters) {
        const char32_t code = take_character(token);
        found |= classes(code);
        is_word = is_word || !is_symbol(code, classes(code));
      }
      counts.words += is_word ? 1 : 0;
      counts.characters += is_word ? characters : 0;
      counts.lettered += (found & CharClass::letter) != 0 ? 1 : 0;
      counts.unspaced += (found & CharClass::unspaced) != 0 ? 1 : 0;
    }
    return counts;
  }

  Broken check_lines(std::string_view text) const {
    size_t lines = 0;
    size_t bullets = 0;
    size_t ellipses = 0;
    for_each_line(text, [&](std::string_view line) {
      line = trimmed(line);
      ++lines;
      bullets += line.starts_with("•") || line.starts_with('-') ? 1 : 0;
      ellipses += line.ends_with("...") || line.ends_with("…") ? 1 : 0;
    });
    if (share_of(bullets, lines) > max_bullet_lines_) return "max_bullet_lines";
    return share_of(ellipses, lines) > max_ellipsis_lines_ ? "max_ellipsis_lines" : nullptr;
  }

  bool has_stop_words(const std::vector<std::string_view>& tokens) const {
    size_t found = 0;
    for (size_t word = 0; word < stop_words_.size() && found < min_stop_words_; ++word)
      found += std::ranges::find(tokens, stop_words_[word]) != tokens.end() ? 1 : 0;
    return found >= min_stop_words_;
  }

  size_t min_words_;
  size_t max_words_;
  double min_word_length_;
  double max_word_length_;
  double max_symbols_;
  double max_bullet_lines_;
  double max_ellipsis_lines_;
  double min_letter_words_;
  size_t min_stop_words_;
  bool has_own_stop_words_;
  std::vector<std::string> stop_words_{"the", "to", "of", "and", "that", "with", "be", "have"};
};

}  // namespace

CleanerKind gopher_quality_cleaner() {
  return {.name = "gopher_quality",
          .keys = {"min_words", "max_words", "min_word_length", "max_word_length", "max_symbols", "max_bullet_lines",
                   "max_ellipsis_lines", "min_letter_words", "min_stop_words", "stop_words", "side"},
          .way_out = "Its defaults are for whole documents in English. For another language, give it `stop_words`.",
          .make = [](CleanerTable& table) { return drop_by_text(table, QualityRules(table)); }};
}

}  // namespace flowtrain
