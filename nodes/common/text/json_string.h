#pragma once

// Text is copied into JSON strings in runs, whose ends are found eight bytes at a time. All of this is inline, since
// the Arrow plugin uses it too.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace flowtrain {

/// Whether JSON escapes this byte in a string.
inline bool needs_escape(char byte) { return static_cast<uint8_t>(byte) < ' ' || byte == '"' || byte == '\\'; }

/// Returns how many bytes at the front of `text` need no escape, and are not `stop`.
inline size_t plain_run(std::string_view text, char stop = '"') {
  static_assert(std::endian::native == std::endian::little);
  constexpr uint64_t ones = 0x0101010101010101;
  // The lowest byte of `word` that is below `bound` gets its top bit set. Bytes above that one may get it falsely.
  const auto below = [](uint64_t word, uint8_t bound) { return (word - ones * bound) & ~word; };
  size_t at = 0;
  for (uint64_t word = 0; at + sizeof(word) <= text.size(); at += sizeof(word)) {
    std::memcpy(&word, text.data() + at, sizeof(word));
    const auto equal = [&](char byte) { return below(word ^ (ones * static_cast<uint8_t>(byte)), 1); };
    const uint64_t found = (below(word, ' ') | equal('"') | equal('\\') | equal(stop)) & (ones << 7);
    if (found != 0) return at + std::countr_zero(found) / 8;
  }
  while (at < text.size() && !needs_escape(text[at]) && text[at] != stop) ++at;
  return at;
}

/// How JSON spells a byte that `needs_escape`.
inline std::string json_escape(char byte) {
  const size_t known = std::string_view("\"\\\n\r\t").find(byte);
  if (known == std::string_view::npos) return fmt::format("\\u{:04x}", static_cast<int>(byte));
  return {'\\', "\"\\nrt"[known]};
}

/// Appends the text as a JSON string. The string is cut short once `out` is longer than `most_bytes`.
inline void append_json_string(std::string& out, std::string_view text, size_t most_bytes = SIZE_MAX - 1) {
  out += '"';
  while (out.size() <= most_bytes) {
    const size_t plain = plain_run(text);
    out += text.substr(0, std::min(plain, most_bytes + 1 - out.size()));
    if (plain == text.size()) break;
    out += json_escape(text[plain]);
    text.remove_prefix(plain + 1);
  }
  out += '"';
}

}  // namespace flowtrain
