#pragma once

// The cleaners ask here what kind of character a code point is, and how many a text has. Every text is valid UTF-8.

#include <cstdint>
#include <string_view>

#include "nodes/common/text/utf8.h"

namespace flowtrain {

/// The classes of a character, as bits.
struct CharClass {
  static constexpr uint16_t letter = 1 << 0;
  static constexpr uint16_t upper = 1 << 1;
  static constexpr uint16_t mark = 1 << 2;  ///< A combining mark.
  static constexpr uint16_t digit = 1 << 3;
  static constexpr uint16_t space = 1 << 4;        ///< White space, or one of ASCII's four separators.
  static constexpr uint16_t punctuation = 1 << 5;  ///< Unicode's punctuation.
  static constexpr uint16_t terminal = 1 << 6;     ///< It ends a sentence.
  static constexpr uint16_t icon = 1 << 7;         ///< A symbol such as ©, or an emoji.
  static constexpr uint16_t currency = 1 << 8;
  static constexpr uint16_t unspaced = 1 << 9;  ///< A letter of a script that puts no spaces between words.
  static constexpr uint16_t line_break = 1 << 10;
};

/// Gives the classes of code points. It is cheap to make, and keeps a pointer to a table that lasts.
class CharClasses {
 public:
  CharClasses();

  uint16_t operator()(char32_t code) const { return code < table_size ? table_[code] : look_up(code); }
  /// Removes the first character of a text that is not empty, and gives its classes.
  uint16_t take(std::string_view& text) const {
    if (!is_ascii(text[0])) return (*this)(take_character(text));
    const uint16_t classes = table_[static_cast<uint8_t>(text[0])];
    text.remove_prefix(1);
    return classes;
  }
  /// The classes of the first character, or 0 for an empty text.
  uint16_t first(std::string_view text) const { return text.empty() ? 0 : take(text); }
  uint16_t last(std::string_view text) const { return first(last_character(text)); }

  static std::string_view first_character(std::string_view text) {
    size_t end = 1;
    while (end < text.size() && continues_character(text[end])) ++end;
    return text.substr(0, end);
  }
  static std::string_view last_character(std::string_view text) {
    size_t begin = text.size();
    while (begin > 0 && continues_character(text[--begin])) continue;
    return text.substr(begin);
  }

 private:
  static constexpr char32_t table_size = 0x10000;
  static uint16_t look_up(char32_t code);

  const uint16_t* table_;
};

size_t count_characters(std::string_view text);
/// The text without the white space at its ends.
std::string_view trimmed(std::string_view text);
/// `part` over `whole`, or 0 where the whole is 0.
inline double share_of(size_t part, size_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

/// Calls `visit` with each line, as Python's `splitlines` gives them: any of Unicode's line breaks ends one.
template <class Visit>
void for_each_line(std::string_view text, const Visit& visit) {
  const CharClasses classes;
  size_t begin = 0;
  for (size_t place = 0; place < text.size(); ++place) {
    // Every break begins with a control character, or with one of two bytes.
    const auto byte = static_cast<uint8_t>(text[place]);
    if (byte >= ' ' && byte != 0xc2 && byte != 0xe2) continue;
    std::string_view rest = text.substr(place);
    if ((classes.take(rest) & CharClass::line_break) == 0) continue;
    visit(text.substr(begin, place - begin));
    begin = text.size() - rest.size() + (byte == '\r' && rest.starts_with('\n') ? 1 : 0);
    place = begin - 1;
  }
  if (begin < text.size()) visit(text.substr(begin));
}

}  // namespace flowtrain
