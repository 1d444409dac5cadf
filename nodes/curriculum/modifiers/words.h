#pragma once

// These helpers let modifiers read and write a record's fields, the words of a field, and the links between words.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain::modifiers {

/// What separates the words that alignments count: Unicode's white space and U+001C to U+001F, as for the aligners
/// that split with Python.
bool is_space(char32_t code);

/// Takes the white space that `text` begins with.
std::string_view take_spaces(std::string_view& text);
/// Takes all up to the first white space.
std::string_view take_word(std::string_view& text);
/// Removes the last character of valid UTF-8 that is not empty, and gives its code point.
char32_t take_last_character(std::string_view& text);
std::string_view without_end_spaces(std::string_view text);
void split_words(std::string_view text, std::vector<std::string_view>& words);
size_t count_words(std::string_view text);

void append_character(std::string& out, char32_t code);

/// Appends the words of `text`, each through `append_word`, with one space between them. White space that holds a line
/// break stays, as a document's layout does, and so does a text with no word.
template <class AppendWord>
void append_respaced(std::string& out, std::string_view text, const AppendWord& append_word) {
  for (bool first = true; !text.empty(); first = false) {
    const std::string_view spaces = take_spaces(text);
    if ((spaces != " " && spaces.find('\n') != std::string_view::npos) || (first && text.empty())) {
      out += spaces;
    } else if (!first && !text.empty()) {
      out += ' ';
    }
    if (!text.empty()) append_word(take_word(text));
  }
}

struct Fields {
  explicit Fields(std::string_view record);

  bool aligned() const { return count == 3; }

  size_t count = 1;  ///< At most 3.
  std::string_view source;
  std::string_view target;
  std::string_view alignment;
  std::string_view later;  ///< The other fields, each after its separator.
};

/// The numbers, from 0, of a source word and a target word.
struct Link {
  uint32_t source;
  uint32_t target;

  auto operator<=>(const Link&) const = default;
};

/// Sorts the links, and removes repeats.
void sort_links(std::vector<Link>& links);
/// Appends a field separator and the links, as "0-0 1-2".
void append_alignment(std::string& out, const std::vector<Link>& links);

/// Reads links such as "0-0 1-2". Returns false if one is malformed, or lies past so many sources or targets.
bool read_links(std::string_view text, size_t sources, size_t targets, std::vector<Link>& links);

struct AlignedPair {
  /// Reads both sides' words and their links. Returns false if the alignment is malformed, or names a word that is not
  /// there.
  bool read(const Fields& fields);

  std::vector<std::string_view> source;
  std::vector<std::string_view> target;
  std::vector<Link> links;
};

}  // namespace flowtrain::modifiers
