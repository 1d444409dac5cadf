#pragma once

// These functions treat UTF-8 as Python treats a string: by code point. Bytes that are not UTF-8 do them no harm.
// Each takes the steps for its work from the budget.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain::jinja {

enum class Ends : uint8_t { left, right, both };

/// Each of these removes one character from a text that is not empty, and returns its bytes.
std::string_view take_first(std::string_view& text);
std::string_view take_last(std::string_view& text);

/// The code point of one character, or U+FFFD if its bytes are not UTF-8.
char32_t code_of(std::string_view character);
void append_code(std::string& text, char32_t code);

size_t count_characters(std::string_view text);
/// The text without its first `count` characters.
std::string_view skip_characters(std::string_view text, size_t count);

/// Whether Python takes the code point for white space. It adds four separators to those of Unicode.
bool is_space(char32_t code);

std::string_view strip(std::string_view text, Ends ends);
/// Strips any of `characters`, where the other overload strips white space.
std::string_view strip(std::string_view text, Ends ends, std::string_view characters);

/// The offset of the first or the last occurrence of `part`, or npos. The time is linear, whatever the text.
size_t find_first(std::string_view text, std::string_view part);
size_t find_last(std::string_view text, std::string_view part);

/// Cuts at `separator`, or at runs of white space if that is empty. It makes at most `cuts` cuts, unless that is
/// negative, and counts them from the end that is given.
std::vector<std::string_view> split(std::string_view text, std::string_view separator, int64_t cuts, Ends from);
std::vector<std::string_view> split_lines(std::string_view text, bool keep_ends);

/// Replaces the first `count` occurrences, or all if that is negative.
std::string replace(std::string_view text, std::string_view old, std::string_view fresh, int64_t count);

std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
/// Puts the first character in title case and the others in lower case.
std::string capitalize(std::string_view text);

std::string escape_html(std::string_view text);

/// Whether `word` is in a list of words that has one space between each two.
bool is_among(std::string_view word, std::string_view words);

}  // namespace flowtrain::jinja
