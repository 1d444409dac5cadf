#pragma once

// These functions check, repair and decode UTF-8, and classify its characters.

#include <bit>
#include <string>
#include <string_view>

namespace flowtrain {

bool is_utf8(std::string_view text);

/// Puts U+FFFD for each sequence that is cut short, and for each other byte that is not UTF-8.
std::string repair_utf8(std::string bytes);

/// Whether the code point is white space, as Unicode defines it.
bool is_white_space(char32_t code);

/// Whether valid UTF-8 holds nothing but white space.
bool is_blank(std::string_view text);

/// Quotes the text as a TOML string. Bytes that are not UTF-8 become U+FFFD.
std::string toml_string(std::string_view text);

/// The text with its ASCII letters in lower case.
std::string ascii_lowercase(std::string_view text);

/// The text without the ASCII white space at its ends.
std::string_view ascii_trimmed(std::string_view text);

inline bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

inline bool is_ascii_space(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

/// Whether the byte is a control character that text seldom holds: one below the space that is neither white space nor
/// the escape that begins a colour.
inline bool is_control(char byte) {
  return is_ascii(byte) && byte < ' ' && (byte < '\t' || byte > '\r') && byte != 0x1b;
}

/// Whether the byte lies inside a character, past its first.
inline bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

/// Removes the first character of valid UTF-8 that is not empty, and gives its code point.
inline char32_t take_character(std::string_view& text) {
  const auto first = static_cast<unsigned char>(text[0]);
  const int length = first < 0x80 ? 1 : std::countl_one(first);
  char32_t code = first < 0x80 ? first : first & (0x7f >> length);
  for (int i = 1; i < length; ++i) code = code << 6 | (text[i] & 0x3f);
  text.remove_prefix(length);
  return code;
}

}  // namespace flowtrain
