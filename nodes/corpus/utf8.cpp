#include "nodes/corpus/utf8.h"

#include <simdjson.h>

namespace flowtrain {

bool is_utf8(std::string_view text) { return text.empty() || simdjson::validate_utf8(text.data(), text.size()); }

bool is_blank(std::string_view text) {
  constexpr std::u32string_view others = U" \u0085\u00a0\u1680\u2028\u2029\u202f\u205f\u3000";
  while (!text.empty()) {
    const char32_t code = take_character(text);
    if (code > ' ' && code < 0x85) return false;
    const bool in_a_range = (code >= '\t' && code <= '\r') || (code >= 0x2000 && code <= 0x200a);
    if (!in_a_range && others.find(code) == std::u32string_view::npos) return false;
  }
  return true;
}

}  // namespace flowtrain
