#pragma once

// The row of a table or a TMX file travels as a line of JSON with a tag after it. The tag gives the row's line in its
// file, and says whether the row is unfit to be a record.

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

namespace flowtrain::convert {

struct RowTag {
  enum class Flaw : char { none = '.', blank = 'b', too_few = 'f', too_many = 'm', header = 'h' };

  /// JSON never holds this byte as it is.
  static constexpr char mark = '\x1f';

  /// Appends the tag and the line's end.
  void end_line(std::string& out) const {
    char text[24] = {mark, static_cast<char>(flaw)};
    char* end = std::to_chars(text + 2, text + sizeof(text) - 1, line).ptr;
    *end++ = '\n';
    out.append(text, end);
  }

  /// Takes the tag off a line that has one.
  static RowTag take_from(std::string_view& text) {
    const size_t start = text.rfind(mark);
    RowTag tag{.flaw = static_cast<Flaw>(text[start + 1])};
    std::from_chars(text.data() + start + 2, text.data() + text.size(), tag.line);
    text = text.substr(0, start);
    return tag;
  }

  uint64_t line = 0;
  Flaw flaw = Flaw::none;
};

/// Returns the key of a column that `fields` gives by its number, or of a row's field where there are no `fields`. Both
/// count from 1. The key begins with a tab, which no column's name does.
inline std::string numbered_key(size_t number) { return '\t' + std::to_string(number); }

/// Returns the number in a key that `numbered_key` made, or 0 for any other.
inline size_t number_in_key(std::string_view key) {
  size_t number = 0;
  if (key.starts_with('\t')) std::from_chars(key.data() + 1, key.data() + key.size(), number);
  return number;
}

}  // namespace flowtrain::convert
