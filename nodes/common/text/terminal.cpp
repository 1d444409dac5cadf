#include "nodes/common/text/terminal.h"

#include <fmt/core.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cctype>

namespace flowtrain {
namespace {

bool steers(UChar32 code) {
  if (code < 0xa0) return (code < ' ' && code != '\t' && code != '\n') || code >= 0x7f;
  return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string escape_controls(std::string_view text) {
  std::string safe;
  safe.reserve(text.size());
  for (int32_t length = 0; !text.empty(); text.remove_prefix(length)) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    const auto available = static_cast<int32_t>(std::min<size_t>(text.size(), U8_MAX_LENGTH));
    UChar32 code = 0;
    length = 0;
    U8_NEXT(bytes, length, available, code);
    if (code < 0) {
      safe += fmt::format("\\x{:02x}", bytes[0]);
      length = 1;
    } else if (steers(code)) {
      safe += fmt::format("\\u{:04x}", code);
    } else {
      safe += text.substr(0, length);
    }
  }
  return safe;
}

std::string shell_word(std::string_view text) {
  const auto plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 ||
           std::string_view("_-./+:,@").find(static_cast<char>(byte)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  std::string word = "'";
  for (const char byte : text) word += byte == '\'' ? "'\\''" : std::string_view(&byte, 1);
  return word + "'";
}

}  // namespace flowtrain
