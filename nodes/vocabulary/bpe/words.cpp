#include "nodes/vocabulary/bpe/words.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <array>

#include "nodes/common/text/utf8.h"

namespace flowtrain::bpe {
namespace {

enum class Class : std::uint8_t { letter, number, space, other, end };

constexpr auto ascii_classes = [] {
  std::array<Class, 128> classes{};
  for (int code = 0; code < 128; ++code) {
    classes[code] = Class::other;
    if ((code | 32) >= 'a' && (code | 32) <= 'z') classes[code] = Class::letter;
    if (code >= '0' && code <= '9') classes[code] = Class::number;
    if (code == ' ' || (code >= '\t' && code <= '\r')) classes[code] = Class::space;
  }
  return classes;
}();

struct Character {
  Class kind;
  size_t end;
};

Character wide_character_at(std::string_view text, size_t place) {
  std::string_view rest = text.substr(place);
  const char32_t code = take_character(rest);
  const size_t end = text.size() - rest.size();
  const uint32_t category = U_GET_GC_MASK(static_cast<UChar32>(code));
  if ((category & U_GC_L_MASK) != 0) return {Class::letter, end};
  if ((category & U_GC_N_MASK) != 0) return {Class::number, end};
  return {is_white_space(code) ? Class::space : Class::other, end};
}

inline Character character_at(std::string_view text, size_t place) {
  if (place == text.size()) return {Class::end, place};
  if (is_ascii(text[place])) return {ascii_classes[static_cast<uint8_t>(text[place])], place + 1};
  return wide_character_at(text, place);
}

size_t end_of_run(std::string_view text, size_t place, Class kind) {
  for (Character next = character_at(text, place); next.kind == kind; next = character_at(text, place))
    place = next.end;
  return place;
}

bool is_line_end(char byte) { return byte == '\r' || byte == '\n'; }

// Each function below gives the length of the first word of text that is not empty.

/// 0 if it is no contraction.
size_t contraction(std::string_view text, bool any_case) {
  if (text[0] != '\'') return 0;
  const auto same = [&](char byte, char lower) { return (any_case ? byte | 32 : byte) == lower; };
  for (const std::string_view suffix : {"s", "t", "re", "ve", "m", "ll", "d"}) {
    if (std::ranges::equal(text.substr(1, suffix.size()), suffix, same)) return 1 + suffix.size();
  }
  constexpr std::string_view long_s = "'\u017f";  // It folds to "s".
  return any_case && text.starts_with(long_s) ? long_s.size() : 0;
}

/// A run of white space leaves its last character to the word that follows.
size_t spaces(std::string_view text, size_t run) {
  if (run == text.size()) return run;
  size_t last = run - 1;
  while (continues_character(text[last])) --last;
  return last > 0 ? last : run;
}

size_t gpt2_word(std::string_view text) {
  if (const size_t length = contraction(text, false)) return length;
  const Character first = character_at(text, text[0] == ' ' ? 1 : 0);
  if (first.kind != Class::space && first.kind != Class::end) return end_of_run(text, first.end, first.kind);
  return spaces(text, end_of_run(text, 0, Class::space));
}

/// Qwen 2's pattern is Llama 3's with `single_digits`.
size_t llama3_word(std::string_view text, bool single_digits) {
  if (const size_t length = contraction(text, true)) return length;
  const Character first = character_at(text, 0);
  if (first.kind == Class::letter) return end_of_run(text, first.end, Class::letter);
  const Character second = character_at(text, first.end);
  if (first.kind == Class::number) {
    if (single_digits || second.kind != Class::number) return first.end;
    const Character third = character_at(text, second.end);
    return third.kind == Class::number ? third.end : second.end;
  }
  if (second.kind == Class::letter && !is_line_end(text[0])) return end_of_run(text, second.end, Class::letter);
  if (first.kind == Class::other || (text[0] == ' ' && second.kind == Class::other)) {
    size_t end = end_of_run(text, first.end, Class::other);
    while (end < text.size() && is_line_end(text[end])) ++end;
    return end;
  }
  const size_t run = end_of_run(text, 0, Class::space);
  const size_t line_end = text.substr(0, run).find_last_of("\r\n");
  return line_end != std::string_view::npos ? line_end + 1 : spaces(text, run);
}

size_t digits_or_not(std::string_view text, bool each_alone) {
  Character next = character_at(text, 0);
  if (next.kind == Class::number) return each_alone ? next.end : end_of_run(text, next.end, Class::number);
  size_t end = 0;
  for (; next.kind != Class::number && next.kind != Class::end; next = character_at(text, end)) end = next.end;
  return end;
}

size_t first_word(std::string_view text, Cut cut) {
  if (cut == Cut::gpt2) return gpt2_word(text);
  if (cut == Cut::llama3 || cut == Cut::qwen2) return llama3_word(text, cut == Cut::qwen2);
  return digits_or_not(text, cut == Cut::each_digit);
}

}  // namespace

void cut_words(std::string_view text, std::span<const CutStep> cuts, std::vector<std::string_view>& words) {
  if (!cuts.empty() && cuts[0].pattern) {
    std::vector<std::string_view> parts;
    cuts[0].pattern->cut(text, parts);
    for (const std::string_view part : parts) cut_words(part, cuts.subspan(1), words);
    return;
  }
  while (!text.empty()) {
    const std::string_view word = cuts.empty() ? text : text.substr(0, first_word(text, cuts[0].cut));
    text.remove_prefix(word.size());
    if (cuts.size() > 1) {
      cut_words(word, cuts.subspan(1), words);
    } else {
      words.push_back(word);
    }
  }
}

}  // namespace flowtrain::bpe
