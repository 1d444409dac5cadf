#include "nodes/corpus/clean/text/tokens.h"

#include <algorithm>
#include <array>

#include "nodes/corpus/clean/text/words.h"

namespace flowtrain {
namespace {

bool is_among(std::string_view character, std::string_view characters) {
  return !character.empty() && characters.find(character) != std::string_view::npos;
}

/// Cuts one run of characters between spaces.
class RunCutter {
 public:
  explicit RunCutter(std::vector<std::string_view>& tokens) : tokens_(tokens) {}

  void cut(std::string_view run) {
    suffixes_.clear();
    while (!run.empty() && !is_abbreviation(run)) {
      if (const size_t prefix = prefix_length(run); prefix > 0) {
        tokens_.push_back(run.substr(0, prefix));
        run.remove_prefix(prefix);
      } else if (const size_t suffix = suffix_length(run); suffix > 0) {
        suffixes_.push_back(run.substr(run.size() - suffix));
        run.remove_suffix(suffix);
      } else {
        if (!is_address(run)) cut_infixes(run);
        break;
      }
    }
    if (!run.empty()) tokens_.push_back(run);
    tokens_.insert(tokens_.end(), suffixes_.rbegin(), suffixes_.rend());
  }

 private:
  static constexpr std::string_view quotes = "'\"”“`‘´’‚„»«「」『』（）〔〕【】《》〈〉⟦⟧";
  static constexpr std::string_view marks = ",:;!?()[]{}<>_#*&…¿؟¡。？！，、；：～·।،۔؛٪—–";

  static bool is_abbreviation(std::string_view run) {
    static constexpr auto known = std::to_array<std::string_view>(
        {"Mr.",   "Mrs.", "Ms.",  "Dr.",  "Prof.", "St.",   "Mt.",  "Jr.",  "Gen.", "Gov.",  "Rep.",
         "Rev.",  "Sen.", "Inc.", "Ltd.", "Co.",   "Corp.", "vs.",  "e.g.", "i.e.", "a.m.",  "p.m.",
         "Ph.D.", "Jan.", "Feb.", "Mar.", "Apr.",  "Jun.",  "Jul.", "Aug.", "Sep.", "Sept.", "Oct.",
         "Nov.",  "Dec.", ":)",   ":(",   ";)",    ":-)",   ";-)",  ":D",   "'s",   "’s"});
    if (run.size() == 2 && run[1] == '.') return run[0] >= 'a' && run[0] <= 'z';
    const bool may_be = run.size() <= 5 && (run.back() == '.' || run[0] < 'A' || !is_ascii(run[0]));
    return may_be && std::ranges::find(known, run) != known.end();
  }

  /// Whether the run is a web or mail address.
  static bool is_address(std::string_view run) {
    if (run.find("://") != std::string_view::npos) return true;
    const std::string_view host = run.substr(0, run.find('/'));
    const size_t dot = host.rfind('.');
    return dot != std::string_view::npos && dot > 0 && dot + 2 < host.size() &&
           std::ranges::all_of(host.substr(dot + 1), [](char letter) { return letter >= 'a' && letter <= 'z'; });
  }

  bool splits_off(std::string_view character) const {
    const uint16_t classes = classes_.first(character);
    if ((classes & (CharClass::letter | CharClass::digit)) != 0) return false;
    return (classes & CharClass::icon) != 0 || is_among(character, marks) || is_among(character, quotes);
  }

  size_t prefix_length(std::string_view run) const {
    if (run.starts_with("..")) return std::min(run.size(), run.find_first_not_of('.'));
    const uint16_t classes = classes_.first(run);
    if ((classes & (CharClass::letter | CharClass::digit)) != 0) return 0;
    const std::string_view first = CharClasses::first_character(run);
    const bool is_sign = first == "+" && (classes_.first(run.substr(1)) & CharClass::digit) == 0;
    const bool splits = splits_off(first) || is_among(first, "§%=") || is_sign || (classes & CharClass::currency) != 0;
    return splits ? first.size() : 0;
  }

  size_t suffix_length(std::string_view run) const {
    if (run.ends_with("..")) return run.size() - (run.find_last_not_of('.') + 1);
    const std::string_view last = CharClasses::last_character(run);
    if (splits_off(last)) return last.size();
    const std::string_view stem = run.substr(0, run.size() - last.size());
    const uint16_t before = classes_.last(stem);
    if (last == ".") {
      // A single capital keeps its stop, as an initial does.
      const uint16_t earlier = classes_.last(stem.substr(0, stem.size() - CharClasses::last_character(stem).size()));
      return !stem.empty() && ((before & CharClass::upper) == 0 || (earlier & CharClass::upper) != 0) ? 1 : 0;
    }
    if ((before & CharClass::digit) != 0 && (is_among(last, "%+") || (classes_.first(last) & CharClass::currency) != 0))
      return last.size();
    return std::max(clitic_length(run), unit_length(run));
  }

  static size_t clitic_length(std::string_view run) {
    const std::string_view tail = run.substr(run.size() - std::min<size_t>(run.size(), 5));
    if (tail.find_first_of("'\x99") == std::string_view::npos) return 0;  // The curly apostrophe ends in that byte.
    for (const std::string_view clitic :
         {"'s", "’s", "'S", "’S", "n't", "n’t", "'re", "’re", "'ll", "’ll", "'ve", "’ve", "'m", "’m", "'d", "’d"}) {
      if (run.ends_with(clitic) && run.size() > clitic.size()) return clitic.size();
    }
    return 0;
  }

  static size_t unit_length(std::string_view run) {
    static constexpr auto units = std::to_array<std::string_view>(
        {"km",  "m",  "cm", "mm", "nm", "ha", "in", "ft", "kg", "g", "mg", "t", "lb", "oz",
         "mph", "kb", "KB", "mb", "MB", "gb", "GB", "TB", "T",  "G", "M",  "K", "am", "pm"});
    const size_t digits = run.substr(0, 32).find_first_not_of("0123456789.,");
    if (digits == 0 || digits == std::string_view::npos) return 0;
    return std::ranges::find(units, run.substr(digits)) != units.end() ? run.size() - digits : 0;
  }

  /// The length of the infix that `rest` begins with, or 0.
  size_t infix_length(std::string_view before, std::string_view rest) const {
    if (rest.starts_with("..")) return std::min(rest.size(), rest.find_first_not_of('.'));
    std::string_view mark = CharClasses::first_character(rest);
    if (mark == "…" || (classes_.first(mark) & CharClass::icon) != 0) return mark.size();
    if (mark == "-") mark = rest.substr(0, rest.substr(0, 3).find_first_not_of('-'));
    const std::string_view after = rest.substr(mark.size());
    const uint16_t left = classes_.last(before);
    const uint16_t right = classes_.first(after);
    bool cuts = false;
    if (mark == ".") {
      cuts = (left & (CharClass::letter | CharClass::upper)) == CharClass::letter && (right & CharClass::upper) != 0;
    } else if (mark == ",") {
      cuts = (left & right & CharClass::letter) != 0;
    } else if ((right & CharClass::letter) != 0) {
      cuts = (left & (CharClass::letter | CharClass::digit)) != 0 && is_among(mark, "---–—~:<>=/");
    } else {
      cuts = (left & right & CharClass::digit) != 0 && is_among(mark, "+-*^");
    }
    return cuts ? mark.size() : 0;
  }

  /// Leaves in `run` what follows its last infix.
  void cut_infixes(std::string_view& run) {
    for (std::string_view rest = run; !rest.empty();) {
      const std::string_view before = run.substr(0, run.size() - rest.size());
      const bool plain = (classes_.first(rest) & (CharClass::letter | CharClass::digit)) != 0;
      const size_t length = plain ? 0 : infix_length(before, rest);
      if (length == 0) {
        take_character(rest);
        continue;
      }
      if (!before.empty()) tokens_.push_back(before);
      tokens_.push_back(rest.substr(0, length));
      run = rest = rest.substr(length);
    }
  }

  CharClasses classes_;
  std::vector<std::string_view>& tokens_;
  std::vector<std::string_view> suffixes_;
};

}  // namespace

std::vector<std::string_view> tokens_of(std::string_view text) {
  std::vector<std::string_view> tokens;
  tokens.reserve(text.size() / 4);
  RunCutter cutter(tokens);
  for_each_spaced_word(text, [&](std::string_view run, uint16_t classes) {
    constexpr uint16_t of_letters = CharClass::letter | CharClass::upper | CharClass::mark;
    const auto is_symbol = [](char byte) { return is_ascii(byte) && (byte | 0x20) > 'z'; };
    if ((classes & CharClass::unspaced) != 0) {
      cut_unspaced(run, true, tokens);
    } else if ((classes & ~of_letters) == 0 && run[0] >= 'A' && run.back() >= 'A' && !is_symbol(run.back())) {
      tokens.push_back(run);
    } else {
      cutter.cut(run);
    }
  });
  return tokens;
}

size_t count_sentences(std::string_view text) {
  const CharClasses classes;
  size_t count = 0;
  bool ended = false;
  for (const std::string_view token : tokens_of(text)) {
    bool punctuation = true;
    for (std::string_view rest = token; punctuation && !rest.empty();)
      punctuation = (classes.take(rest) & CharClass::punctuation) != 0;
    if (count == 0 || (ended && !punctuation)) {
      ++count;
      ended = false;
    }
    ended = ended || (count_characters(token) == 1 && (classes.first(token) & CharClass::terminal) != 0);
  }
  return count;
}

}  // namespace flowtrain
