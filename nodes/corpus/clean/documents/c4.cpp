// The cleaner `c4` removes a document's boilerplate lines, and drops what is code, filler or too short, by the rules of
// Raffel et al., "Exploring the Limits of Transfer Learning with a Unified Text-to-Text Transformer" (2020).

#include "nodes/corpus/clean/rules.h"
#include "nodes/corpus/clean/text/tokens.h"

namespace flowtrain {
namespace {

class C4Rules {
 public:
  explicit C4Rules(CleanerTable& table)
      : min_sentences_(table.integer("min_sentences", 5, 0, 1 << 30)),
        min_line_words_(table.integer("min_line_words", 3, 0, 1 << 30)),
        max_word_(table.integer("max_word", 1000, 1, 1 << 30)),
        needs_end_punctuation_(table.flag("end_punctuation", false)),
        removes_citations_(table.flag("citations", true)),
        drops_lorem_ipsum_(table.flag("lorem_ipsum", true)),
        removes_javascript_(table.flag("javascript", true)),
        drops_braces_(table.flag("braces", true)),
        removes_policies_(table.flag("policies", true)) {}

  Broken operator()(std::string& text) const {
    std::string kept;
    std::string edited;
    size_t sentences = 0;
    Broken broken = nullptr;
    for_each_line(text, [&](std::string_view line) {
      line = trimmed(line);
      if (broken != nullptr || !has_fit_words(line)) return;
      if (removes_citations_ && line.find('[') != std::string_view::npos) line = edited = citation_.replace(line, "");
      if (needs_end_punctuation_ && !has_end_punctuation(line)) return;
      const bool suspect = static_cast<bool>(any_phrase_.find(line));
      if (suspect && drops_lorem_ipsum_ && lorem_ipsum_.find(line)) broken = "lorem_ipsum";
      if (broken != nullptr || (suspect && removes_javascript_ && javascript_.find(line))) return;
      if (drops_braces_ && line.find('{') != std::string_view::npos) broken = "braces";
      if (suspect && removes_policies_ && policy_.find(line)) return;
      if (sentences < min_sentences_) sentences += count_sentences(line);
      kept.append(line) += '\n';
    });
    if (broken != nullptr) return broken;
    text = trimmed(kept);
    return sentences < min_sentences_ ? "min_sentences" : nullptr;
  }

 private:
  bool has_fit_words(std::string_view line) const {
    // In a short line no word is too long, and the first few words settle the rest.
    constexpr size_t enough_bytes = 64;
    if (line.size() <= max_word_ && line.size() > enough_bytes) {
      const size_t space = line.substr(0, enough_bytes).rfind(' ');
      if (space != std::string_view::npos && length_in(Unit::words, line.substr(0, space)) >= min_line_words_)
        return true;
    }
    size_t words = 0;
    bool too_long = false;
    for_each_word(line, Unit::words, [&](std::string_view word) {
      ++words;
      too_long = too_long || (word.size() > max_word_ && count_characters(word) > max_word_);
    });
    return words >= min_line_words_ && !too_long;
  }

  static bool has_end_punctuation(std::string_view line) {
    const bool ends =
        (CharClasses().last(line) & CharClass::terminal) != 0 || line.ends_with('"') || line.ends_with('\'');
    return ends && !line.ends_with("...");
  }

  size_t min_sentences_;
  size_t min_line_words_;
  size_t max_word_;
  bool needs_end_punctuation_;
  bool removes_citations_;
  bool drops_lorem_ipsum_;
  bool removes_javascript_;
  bool drops_braces_;
  bool removes_policies_;
  Regex citation_{R"(\[(?:\d*|edit|citation needed)\])"};
  Regex any_phrase_{"(?i)lorem ipsum|javascript|terms of use|privacy policy|cookie"};
  Regex lorem_ipsum_{"(?i)lorem ipsum"};
  Regex javascript_{"(?i)javascript"};
  Regex policy_{"(?i)terms of use|(?:privacy|cookie) policy|(?:uses?|use of) cookies"};
};

}  // namespace

CleanerKind c4_cleaner() {
  return {
      .name = "c4",
      .keys = {"min_sentences", "min_line_words", "max_word", "end_punctuation", "citations", "lorem_ipsum",
               "javascript", "braces", "policies", "side"},
      .way_out = "It is for whole documents of prose. Lower its `min_sentences`, or set braces = false to keep code.",
      .make = [](CleanerTable& table) { return edit_texts(table, C4Rules(table)); }};
}

}  // namespace flowtrain
