#include "nodes/scoring/bleu_tokenizers.h"

#include <unicode/uchar.h>
#include <unicode/uscript.h>

#include <algorithm>
#include <array>
#include <utility>

#include "nodes/common/text/utf8.h"

namespace flowtrain {
namespace {

using Text = std::u32string;
using TextView = std::u32string_view;

bool is_digit(char32_t code) { return code >= '0' && code <= '9'; }
bool is_stop(char32_t code) { return code == '.' || code == ','; }
bool is_in(char32_t code, uint32_t categories) { return (U_GET_GC_MASK(static_cast<UChar32>(code)) & categories) != 0; }

void replace_all(Text& text, TextView from, TextView to) {
  for (size_t at = 0; (at = text.find(from, at)) != Text::npos; at += to.size()) text.replace(at, from.size(), to);
}

/// Puts spaces around each character that matches.
template <class Matches>
Text set_apart(const Text& text, const Matches& matches) {
  Text result;
  for (const char32_t code : text) result += matches(code) ? Text{' ', code, ' '} : Text{code};
  return result;
}

/// Puts spaces around one character of each pair that matches. As in a regular expression, pairs do not overlap.
template <class Matches>
Text set_apart(const Text& text, size_t which, const Matches& matches) {
  Text result;
  for (size_t at = 0; at < text.size(); ++at) {
    if (at + 1 == text.size() || !matches(text[at], text[at + 1])) {
      result += text[at];
      continue;
    }
    result += which == 0 ? Text{' ', text[at], ' ', text[at + 1]} : Text{text[at], ' ', text[at + 1], ' '};
    ++at;
  }
  return result;
}

Text set_ascii_marks_apart(const Text& text) {
  Text spaced = set_apart(
      text, [](char32_t code) { return TextView(U" !\"#$%&()*+/:;<=>?@[\\]^_`{|}~").find(code) != TextView::npos; });
  spaced = set_apart(spaced, 1, [](char32_t a, char32_t b) { return !is_digit(a) && is_stop(b); });
  spaced = set_apart(spaced, 0, [](char32_t a, char32_t b) { return is_stop(a) && !is_digit(b); });
  return set_apart(spaced, 1, [](char32_t a, char32_t b) { return is_digit(a) && b == '-'; });
}

/// Tokenizes text as NIST's mteval-v13a does.
Text tokenize_13a(Text text) {
  constexpr std::array<std::array<TextView, 2>, 6> replacements{
      {{U"<skipped>", U""}, {U"-\n", U""}, {U"&quot;", U"\""}, {U"&amp;", U"&"}, {U"&lt;", U"<"}, {U"&gt;", U">"}}};
  for (const auto& [from, to] : replacements) replace_all(text, from, to);
  return set_ascii_marks_apart(U" " + text + U" ");
}

/// sacreBLEU's table means to hold the ideographs past U+FFFF, but as Python reads it, it holds the first range here in
/// their place. Scores compare only if that is kept.
bool counts_as_chinese(char32_t code) {
  constexpr std::array<std::pair<char32_t, char32_t>, 13> ranges{{{0x2001, 0x2a6d},
                                                                  {0x2e80, 0x2fdf},
                                                                  {0x2ff0, 0x303f},
                                                                  {0x3100, 0x312f},
                                                                  {0x31a0, 0x31ef},
                                                                  {0x3200, 0x4db5},
                                                                  {0x4e00, 0x9fbb},
                                                                  {0xf900, 0xfa2d},
                                                                  {0xfa30, 0xfa6a},
                                                                  {0xfa70, 0xfad9},
                                                                  {0xfe10, 0xfe1f},
                                                                  {0xfe30, 0xfe4f},
                                                                  {0xff00, 0xffef}}};
  return std::ranges::any_of(ranges, [=](const auto& range) { return code >= range.first && code <= range.second; });
}

/// Tokenizes text as mteval-v14 does with its option for international text.
Text tokenize_international(Text text) {
  text = set_apart(text, 1, [](char32_t a, char32_t b) { return !is_in(a, U_GC_N_MASK) && is_in(b, U_GC_P_MASK); });
  text = set_apart(text, 0, [](char32_t a, char32_t b) { return is_in(a, U_GC_P_MASK) && !is_in(b, U_GC_N_MASK); });
  return set_apart(text, [](char32_t code) { return is_in(code, U_GC_S_MASK); });
}

}  // namespace

bool is_python_space(char32_t code) { return is_white_space(code) || (code >= 0x1c && code <= 0x1f); }

std::u32string tokenize_for_bleu(BleuTokenizer tokenizer, std::u32string text) {
  if (tokenizer == BleuTokenizer::mteval_13a) return tokenize_13a(std::move(text));
  if (tokenizer == BleuTokenizer::international) return tokenize_international(std::move(text));
  if (tokenizer == BleuTokenizer::characters) return set_apart(text, [](char32_t /*code*/) { return true; });
  text.erase(text.begin(), std::ranges::find_if_not(text, is_python_space));
  return set_ascii_marks_apart(set_apart(text, counts_as_chinese));
}

void ScriptCounter::add(std::string_view target) {
  for (bool in_word = false; !target.empty();) {
    const char32_t code = take_character(target);
    UErrorCode status = U_ZERO_ERROR;
    const UScriptCode script = uscript_getScript(static_cast<UChar32>(code), &status);
    constexpr std::array unspaced{USCRIPT_THAI,    USCRIPT_LAO,     USCRIPT_KHMER,
                                  USCRIPT_MYANMAR, USCRIPT_TIBETAN, USCRIPT_YI};
    uint64_t* count = script == USCRIPT_HAN                                      ? &han_
                      : script == USCRIPT_HIRAGANA || script == USCRIPT_KATAKANA ? &kana_
                      : std::ranges::count(unspaced, script) > 0                 ? &other_unspaced_
                                                                                 : nullptr;
    const bool letter = count == nullptr && is_in(code, U_GC_L_MASK | U_GC_M_MASK);
    if (count != nullptr) ++*count;
    if (!std::exchange(in_word, letter) && letter) ++spaced_words_;
  }
}

BleuTokenizer ScriptCounter::choice() const {
  const uint64_t unspaced = han_ + kana_ + other_unspaced_;
  if (unspaced <= spaced_words_) return BleuTokenizer::mteval_13a;
  // `zh` leaves a run of the other scripts as one word.
  return 10 * han_ >= 9 * unspaced ? BleuTokenizer::chinese : BleuTokenizer::characters;
}

}  // namespace flowtrain
