// The modifiers that change how a text looks, and draw nothing but which records to change.

#include <unicode/casemap.h>

#include <stdexcept>

#include "nodes/common/text/utf8.h"
#include "nodes/curriculum/modifiers/kinds.h"
#include "nodes/curriculum/modifiers/modifier.h"

namespace flowtrain::modifiers {
namespace {

char ascii_upper(char byte) { return static_cast<char>(byte >= 'a' && byte <= 'z' ? byte - 'a' + 'A' : byte); }

/// Appends `text` in upper case. It uses Unicode's full, language-neutral mapping, under which a character's capital
/// does not depend on its neighbours.
void append_unicode_upper(std::string& out, std::string_view text) {
  constexpr size_t most_growth = 3;
  constexpr size_t most_bytes = 1 << 16;  // ICU counts in 31 bits.
  while (!text.empty()) {
    size_t size = std::min(text.size(), most_bytes);
    while (size < text.size() && continues_character(text[size])) --size;
    const size_t start = out.size();
    out.resize(start + most_growth * size);
    UErrorCode status = U_ZERO_ERROR;
    const int32_t written = icu::CaseMap::utf8ToUpper("", 0, text.data(), static_cast<int32_t>(size), &out[start],
                                                      static_cast<int32_t>(out.size() - start), nullptr, status);
    if (U_FAILURE(status)) throw std::runtime_error(std::string("ICU failed to map case: ") + u_errorName(status));
    out.resize(start + written);
    text.remove_prefix(size);
  }
}

/// Whether case mapping can take the byte by itself.
bool stands_alone(char byte) { return is_ascii(byte) || byte == field_separator; }

class UpperCase final : public RecordModifier {
 public:
  explicit UpperCase(double probability) : RecordModifier({.kind = "upper_case"}, probability) {}

 private:
  void change(Record& record, Group& group, Dice /*dice*/) const override {
    std::string& out = group.draft();
    const char* next = record.text.data();
    for (const char* const end = next + record.text.size(); next != end;) {
      const char* const plain_end = std::find_if_not(next, end, stands_alone);
      const size_t size = plain_end - next;
      out.append(next, size);
      char* const letters = out.data() + out.size() - size;
#pragma omp simd
      for (size_t i = 0; i < size; ++i) letters[i] = ascii_upper(letters[i]);
      next = std::find_if(plain_end, end, stands_alone);
      append_unicode_upper(out, {plain_end, next});
    }
    group.commit(record);
  }
};

class TitleCase final : public RecordModifier {
 public:
  explicit TitleCase(double probability) : RecordModifier({.kind = "title_case"}, probability) {}

 private:
  void change(Record& record, Group& group, Dice /*dice*/) const override {
    std::string& out = group.draft();
    const auto append_word = [&](std::string_view word) {
      std::string_view rest = word;
      if (take_character(rest) < 0x80) {
        out += ascii_upper(word[0]);
      } else {
        append_unicode_upper(out, word.substr(0, word.size() - rest.size()));
      }
      out += rest;
    };
    for_each_part(record.text, field_separator, [&](std::string_view field) {
      append_respaced(out, field, append_word);
      out += field_separator;
    });
    out.pop_back();
    group.commit(record);
  }
};

/// The marks that can end a sentence, by class.
constexpr std::array<std::u32string_view, 7> end_marks{
    U".\u0589\u06d4\u0964\u0965\u104b\u1362\u3002\ufe12\ufe52\uff0e\uff61",  // Full stops.
    U"!\u055c\u203c\u2762\u2763\ufe15\ufe57\uff01",
    U"?;\u055e\u061f\u1367\u2047\u2048\u2049\ufe16\ufe56\uff1f",  // Greek asks with a semicolon.
    U",\u055d\u060c\u104a\u3001\ufe10\ufe11\ufe50\ufe51\uff0c\uff64",
    U":\u00b7\u1365\u1366\ufe13\ufe55\uff1a",
    U";\u061b\u1364\ufe14\ufe54\uff1b",
    U"\u2026\u22ef\ufe19",  // Ellipses.
};

/// A bit for each class that holds the character.
constexpr uint8_t search_classes(char32_t code) {
  uint8_t classes = 0;
  for (size_t index = 0; index < end_marks.size(); ++index) {
    if (end_marks[index].find(code) != std::u32string_view::npos) classes |= 1 << index;
  }
  return classes;
}

uint8_t classes_of(char32_t code) {
  static constexpr auto ascii = [] {
    std::array<uint8_t, 0x80> table{};
    for (char32_t letter = 0; letter < table.size(); ++letter) table[letter] = search_classes(letter);
    return table;
  }();
  return code < ascii.size() ? ascii[code] : search_classes(code);
}

struct Ending {
  /// Has a bit for each class of the final mark. It is 0 if the text ends in no mark or in several, or holds nothing
  /// else.
  uint8_t classes = 0;
  std::string_view rest;  ///< What comes before the mark and its white space.
  bool own_word = false;
};

Ending ending_of(std::string_view text) {
  if (text.empty()) return {};
  const uint8_t classes = classes_of(take_last_character(text));
  const std::string_view rest = without_end_spaces(text);
  if (classes == 0 || rest.empty()) return {};
  std::string_view before = text.substr(0, text.size() - (text.ends_with(' ') ? 1 : 0));
  if (classes_of(take_last_character(before)) != 0) return {};
  return {.classes = classes, .rest = rest, .own_word = rest.size() < text.size()};
}

class RemoveEndPunct final : public RecordModifier {
 public:
  explicit RemoveEndPunct(double probability)
      : RecordModifier({.kind = "remove_end_punct", .needed_fields = 2}, probability) {}

 private:
  void change(Record& record, Group& group, Dice /*dice*/) const override {
    const Fields fields(record.text);
    const Ending source = ending_of(fields.source);
    const Ending target = ending_of(fields.target);
    if ((source.classes & target.classes) == 0) return;
    std::string& out = group.draft();
    out.append(source.rest).append(1, field_separator).append(target.rest);
    if (fields.aligned()) {
      if (!group.read_or_drop(record, fields)) return;
      AlignedPair& pair = group.pair;
      std::erase_if(pair.links, [&](const Link& link) {
        return (source.own_word && link.source + 1 == pair.source.size()) ||
               (target.own_word && link.target + 1 == pair.target.size());
      });
      append_alignment(out, pair.links);
      out += fields.later;
    }
    group.commit(record);
  }
};

}  // namespace

ModifierPointer upper_case(double probability) { return std::make_shared<UpperCase>(probability); }
ModifierPointer title_case(double probability) { return std::make_shared<TitleCase>(probability); }
ModifierPointer remove_end_punct(double probability) { return std::make_shared<RemoveEndPunct>(probability); }

}  // namespace flowtrain::modifiers
