#pragma once

// The cleaners cut valid UTF-8 into words and sentences here, in any script.

#include <string>
#include <string_view>
#include <vector>

#include "nodes/corpus/clean/text/characters.h"

namespace flowtrain {

/// What a length is counted in.
enum class Unit : std::uint8_t {
  words,         ///< Words lie between spaces, and a dictionary finds those of a script that has no spaces.
  spaced_words,  ///< Words lie between spaces, in every script.
  characters,
};

/// Calls `visit` with each run of characters between white space, and with all the classes that occur in it.
template <class Visit>
void for_each_spaced_word(std::string_view text, const Visit& visit) {
  const CharClasses classes;
  while (!text.empty()) {
    const char* begin = text.data();
    const char* end = begin;
    uint16_t found = 0;
    while (!text.empty()) {
      const uint16_t next = classes.take(text);
      if ((next & CharClass::space) != 0) break;
      found |= next;
      end = text.data();
    }
    if (end != begin) visit(std::string_view(begin, end), found);
  }
}

/// Appends the words that ICU's dictionaries find in a text with no spaces, and with `punctuation` what lies between.
void cut_unspaced(std::string_view text, bool punctuation, std::vector<std::string_view>& words);

/// Calls `visit` with each word. `unit` is one of the two kinds of word.
template <class Visit>
void for_each_word(std::string_view text, Unit unit, const Visit& visit) {
  std::vector<std::string_view> cut;
  for_each_spaced_word(text, [&](std::string_view run, uint16_t classes) {
    if ((classes & CharClass::unspaced) == 0 || unit == Unit::spaced_words) return visit(run);
    cut.clear();
    cut_unspaced(run, false, cut);
    for (const std::string_view word : cut) visit(word);
  });
}

size_t length_in(Unit unit, std::string_view text);

/// A text's sentences by Unicode's rules and the language's abbreviations, trimmed. Each line's end ends one.
std::vector<std::string_view> sentences_of(std::string_view text, const std::string& language);

}  // namespace flowtrain
