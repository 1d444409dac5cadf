#include "nodes/corpus/clean/text/characters.h"

#include <unicode/uchar.h>
#include <unicode/uscript.h>

#include <vector>

namespace flowtrain {

CharClasses::CharClasses() {
  static const std::vector<uint16_t> table = [] {
    std::vector<uint16_t> all(table_size);
    for (char32_t code = 0; code < table_size; ++code) all[code] = look_up(code);
    return all;
  }();
  table_ = table.data();
}

uint16_t CharClasses::look_up(char32_t code) {
  const auto point = static_cast<UChar32>(code);
  const uint32_t category = U_GET_GC_MASK(point);
  uint16_t classes = 0;
  const auto add = [&](uint16_t bit, bool holds) { classes |= holds ? bit : 0; };
  add(CharClass::letter, (category & U_GC_L_MASK) != 0);
  add(CharClass::upper, (category & (U_GC_LU_MASK | U_GC_LT_MASK)) != 0);
  add(CharClass::mark, (category & U_GC_M_MASK) != 0);
  add(CharClass::digit, (category & U_GC_ND_MASK) != 0);
  add(CharClass::space, is_white_space(code) || (code >= 0x1c && code <= 0x1f));
  add(CharClass::punctuation, (category & U_GC_P_MASK) != 0);
  // Khmer's signs end sentences, though older versions of Unicode do not say so.
  add(CharClass::terminal, u_hasBinaryProperty(point, UCHAR_S_TERM) != 0 ||
                               std::u32string_view(U"។៕៖៙៚").find(code) != std::u32string_view::npos);
  add(CharClass::icon, (category & U_GC_SO_MASK) != 0);
  add(CharClass::currency, (category & U_GC_SC_MASK) != 0);
  add(CharClass::line_break,
      std::u32string_view(U"\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029").find(code) != std::u32string_view::npos);
  if ((classes & CharClass::letter) == 0) return classes;
  UErrorCode status = U_ZERO_ERROR;
  const UScriptCode script = uscript_getScript(point, &status);
  add(CharClass::unspaced, uscript_breaksBetweenLetters(script) != 0 || script == USCRIPT_TIBETAN);
  return classes;
}

size_t count_characters(std::string_view text) {
  uint32_t count = 0;
#pragma omp simd reduction(+ : count)
  for (const char byte : text) count += static_cast<uint32_t>(!continues_character(byte));
  return count;
}

std::string_view trimmed(std::string_view text) {
  const CharClasses classes;
  while ((classes.first(text) & CharClass::space) != 0) take_character(text);
  while ((classes.last(text) & CharClass::space) != 0) text.remove_suffix(CharClasses::last_character(text).size());
  return text;
}

}  // namespace flowtrain
