#pragma once

// Converters copy text into JSON strings in runs, and find the end of each run eight bytes at a time.

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace flowtrain::convert {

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

}  // namespace flowtrain::convert
