#include "nodes/vocabulary/jinja/strings.h"

#include <unicode/locid.h>
#include <unicode/stringoptions.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cstring>

#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/jinja/limits.h"

namespace flowtrain::jinja {
namespace {

template <class Predicate>
std::string_view strip_while(std::string_view text, Ends ends, const Predicate& strips) {
  for (auto rest = text; ends != Ends::right && !rest.empty() && strips(take_first(rest));) text = rest;
  for (auto rest = text; ends != Ends::left && !rest.empty() && strips(take_last(rest));) text = rest;
  return text;
}

void add_part(std::vector<std::string_view>& parts, std::string_view part) {
  check_item_count(parts.size() + 1);
  parts.push_back(part);
}

/// Lists the parts in the order in which they are found, as `split_at` does.
std::vector<std::string_view> split_at_spaces(std::string_view text, uint64_t cuts, Ends from) {
  std::vector<std::string_view> parts;
  const bool forward = from == Ends::left;
  while (!(text = strip(text, from)).empty()) {
    std::string_view rest;
    if (parts.size() < cuts) {
      rest = strip_while(text, from, [](std::string_view character) { return !is_space(code_of(character)); });
    }
    add_part(parts, forward ? text.substr(0, text.size() - rest.size()) : text.substr(rest.size()));
    Budget::spend(parts.back().size() / 4);
    text = rest;
  }
  return parts;
}

std::vector<std::string_view> split_at(std::string_view text, std::string_view separator, uint64_t cuts, Ends from) {
  std::vector<std::string_view> parts;
  const bool forward = from == Ends::left;
  while (parts.size() < cuts) {
    const size_t place = forward ? find_first(text, separator) : find_last(text, separator);
    if (place == std::string_view::npos) break;
    const std::string_view before = text.substr(0, place);
    const std::string_view after = text.substr(place + separator.size());
    add_part(parts, forward ? before : after);
    text = forward ? after : before;
  }
  add_part(parts, text);
  return parts;
}

template <class Change>
std::string change_case(std::string_view text, const Change& change) {
  Budget::spend(4 + text.size() / 4);
  auto wide = icu::UnicodeString::fromUTF8(text);
  change(wide);
  std::string changed;
  wide.toUTF8String(changed);
  return changed;
}

}  // namespace

std::string_view take_first(std::string_view& text) {
  size_t size = 1;
  while (size < std::min<size_t>(4, text.size()) && continues_character(text[size])) ++size;
  const std::string_view character = text.substr(0, size);
  text.remove_prefix(size);
  return character;
}

std::string_view take_last(std::string_view& text) {
  size_t size = 1;
  while (size < std::min<size_t>(4, text.size()) && continues_character(text[text.size() - size])) ++size;
  const std::string_view character = text.substr(text.size() - size);
  text.remove_suffix(size);
  return character;
}

char32_t code_of(std::string_view character) {
  const size_t size = is_ascii(character[0]) ? 1 : std::countl_one(static_cast<unsigned char>(character[0]));
  if (size != character.size() || continues_character(character[0])) return 0xfffd;
  return take_character(character);
}

void append_code(std::string& text, char32_t code) {
  icu::UnicodeString(static_cast<UChar32>(code)).toUTF8String(text);
}

size_t count_characters(std::string_view text) {
  Budget::spend_on(text);
  return text.size() - std::ranges::count_if(text, [](char byte) { return continues_character(byte); });
}

std::string_view skip_characters(std::string_view text, size_t count) {
  Budget::spend(std::min(count, text.size()) / 16);
  for (; count > 0 && !text.empty(); --count) take_first(text);
  return text;
}

bool is_space(char32_t code) { return is_white_space(code) || (code >= 0x1c && code <= 0x1f); }

std::string_view strip(std::string_view text, Ends ends) {
  return strip_while(text, ends, [](std::string_view character) {
    Budget::spend(1);
    return is_space(code_of(character));
  });
}

std::string_view strip(std::string_view text, Ends ends, std::string_view characters) {
  return strip_while(text, ends, [&](std::string_view character) {
    return find_first(characters, character) != std::string_view::npos;
  });
}

size_t find_first(std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  if (part.size() > text.size()) return std::string_view::npos;
  const auto* found = static_cast<const char*>(memmem(text.data(), text.size(), part.data(), part.size()));
  Budget::spend_on(found ? text.substr(0, found - text.data() + part.size()) : text);
  return found ? found - text.data() : std::string_view::npos;
}

size_t find_last(std::string_view text, std::string_view part) {
  if (part.size() > text.size()) return std::string_view::npos;
  const std::string reversed(part.rbegin(), part.rend());
  // The stretch that is searched doubles, so that the work is in proportion to the distance from the end.
  for (size_t size = 64 + part.size();; size *= 2) {
    const std::string_view tail = text.substr(text.size() - std::min(size, text.size()));
    const size_t place = find_first(std::string(tail.rbegin(), tail.rend()), reversed);
    if (place != std::string_view::npos) return text.size() - place - part.size();
    if (tail.size() == text.size()) return place;
  }
}

std::vector<std::string_view> split(std::string_view text, std::string_view separator, int64_t cuts, Ends from) {
  const uint64_t most = cuts < 0 ? UINT64_MAX : cuts;
  auto parts = separator.empty() ? split_at_spaces(text, most, from) : split_at(text, separator, most, from);
  if (from == Ends::right) std::ranges::reverse(parts);
  return parts;
}

std::vector<std::string_view> split_lines(std::string_view text, bool keep_ends) {
  constexpr std::u32string_view breaks = U"\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029";
  Budget::spend(text.size() / 4);
  std::vector<std::string_view> lines;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t length = text.size() - rest.size();
    const char32_t code = code_of(take_first(rest));
    if (breaks.find(code) == std::u32string_view::npos) continue;
    if (code == '\r' && rest.starts_with('\n')) rest.remove_prefix(1);
    add_part(lines, text.substr(0, keep_ends ? text.size() - rest.size() : length));
    text = rest;
  }
  if (!text.empty()) add_part(lines, text);
  return lines;
}

std::string replace(std::string_view text, std::string_view old, std::string_view fresh, int64_t count) {
  std::string result;
  for (int64_t done = 0; done != count; ++done) {
    const size_t place = find_first(text, old);
    if (place == std::string_view::npos) break;
    append(result, text.substr(0, place));
    append(result, fresh);
    text.remove_prefix(place + old.size());
    if (!old.empty()) continue;
    if (text.empty()) break;
    append(result, take_first(text));
  }
  append(result, text);
  return result;
}

std::string to_lower(std::string_view text) {
  return change_case(text, [](icu::UnicodeString& wide) { wide.toLower(icu::Locale::getRoot()); });
}

std::string to_upper(std::string_view text) {
  return change_case(text, [](icu::UnicodeString& wide) { wide.toUpper(icu::Locale::getRoot()); });
}

std::string capitalize(std::string_view text) {
  return change_case(text, [](icu::UnicodeString& wide) {
    wide.toTitle(nullptr, icu::Locale::getRoot(), U_TITLECASE_WHOLE_STRING | U_TITLECASE_NO_BREAK_ADJUSTMENT);
  });
}

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char& byte : text) {
    switch (byte) {
      case '&': append(escaped, "&amp;"); break;
      case '<': append(escaped, "&lt;"); break;
      case '>': append(escaped, "&gt;"); break;
      case '\'': append(escaped, "&#39;"); break;
      case '"': append(escaped, "&#34;"); break;
      default: append(escaped, {&byte, 1});
    }
  }
  return escaped;
}

bool is_among(std::string_view word, std::string_view words) {
  if (word.empty() || word.size() > words.size() || word.find(' ') != std::string_view::npos) return false;
  for (size_t place = 0; (place = words.find(word, place)) != std::string_view::npos; ++place) {
    const size_t end = place + word.size();
    if ((place == 0 || words[place - 1] == ' ') && (end == words.size() || words[end] == ' ')) return true;
  }
  return false;
}

}  // namespace flowtrain::jinja
