#include "nodes/common/text/utf8.h"

#include <fmt/core.h>
#include <simdjson.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>

namespace flowtrain {

bool is_utf8(std::string_view text) { return text.empty() || simdjson::validate_utf8(text.data(), text.size()); }

std::string repair_utf8(std::string bytes) {
  if (is_utf8(bytes)) return bytes;
  std::string text;
  icu::UnicodeString::fromUTF8(bytes).toUTF8String(text);
  return text;
}

bool is_white_space(char32_t code) {
  if (code < 0x80) return is_ascii_space(static_cast<char>(code));
  constexpr std::u32string_view others = U"\u0085\u00a0\u1680\u2028\u2029\u202f\u205f\u3000";
  return (code >= 0x2000 && code <= 0x200a) || others.find(code) != std::u32string_view::npos;
}

bool is_blank(std::string_view text) {
  while (!text.empty()) {
    if (!is_white_space(take_character(text))) return false;
  }
  return true;
}

std::string toml_string(std::string_view text) {
  const bool valid = is_utf8(text);
  std::string result = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < ' ' || byte == 0x7f || (byte > 0x7f && !valid)) {
      result += fmt::format("\\u{:04X}", byte > 0x7f ? 0xfffd : byte);
      continue;
    }
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter;
  }
  return result + '"';
}

std::string ascii_lowercase(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) letter = static_cast<char>(letter >= 'A' && letter <= 'Z' ? letter + 32 : letter);
  return lowered;
}

std::string_view ascii_trimmed(std::string_view text) {
  while (!text.empty() && is_ascii_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_ascii_space(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace flowtrain
