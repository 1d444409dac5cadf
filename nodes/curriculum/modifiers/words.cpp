#include "nodes/curriculum/modifiers/words.h"

#include <charconv>

#include "nodes/corpus/blocks.h"
#include "nodes/corpus/utf8.h"

namespace flowtrain::modifiers {
namespace {

/// Whether a byte may begin white space.
constexpr std::array<bool, 256> may_begin_space = [] {
  std::array<bool, 256> table{};
  for (const char byte : std::string_view("\t\n\v\f\r\x1c\x1d\x1e\x1f \xc2\xe1\xe2\xe3")) {
    table[static_cast<uint8_t>(byte)] = true;
  }
  return table;
}();

/// The bytes of the white space character that `text` begins with, or 0. `text` is not empty.
inline size_t space_length(std::string_view text) {
  if (!may_begin_space[static_cast<uint8_t>(text[0])]) return 0;
  if (is_ascii(text[0])) return 1;
  const size_t size = text.size();
  return is_white_space(take_character(text)) ? size - text.size() : 0;
}

std::string_view take_front(std::string_view& text, size_t size) {
  const std::string_view front(text.data(), size);
  text.remove_prefix(size);
  return front;
}

/// Takes a number below `bound`.
bool take_index(std::string_view& text, size_t bound, uint32_t& index) {
  uint64_t value = 0;
  size_t digits = 0;
  for (; digits < text.size() && text[digits] >= '0' && text[digits] <= '9'; ++digits) {
    value = value * 10 + (text[digits] - '0');
    if (value >= bound) return false;
  }
  text.remove_prefix(digits);
  index = static_cast<uint32_t>(value);
  return digits > 0;
}

}  // namespace

bool is_space(char32_t code) { return code < 0x80 ? may_begin_space[code] : is_white_space(code); }

std::string_view take_spaces(std::string_view& text) {
  std::string_view rest = text;
  for (size_t length = 0; !rest.empty() && (length = space_length(rest)) != 0;) rest.remove_prefix(length);
  return take_front(text, text.size() - rest.size());
}

std::string_view take_word(std::string_view& text) {
  std::string_view rest = text;
  while (!rest.empty() && space_length(rest) == 0) rest.remove_prefix(1);
  return take_front(text, text.size() - rest.size());
}

char32_t take_last_character(std::string_view& text) {
  size_t start = text.size() - 1;
  while (continues_character(text[start])) --start;
  std::string_view last = text.substr(start);
  text.remove_suffix(last.size());
  return take_character(last);
}

std::string_view without_end_spaces(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_space(take_last_character(rest));) text = rest;
  return text;
}

void split_words(std::string_view text, std::vector<std::string_view>& words) {
  words.clear();
  for (take_spaces(text); !text.empty(); take_spaces(text)) words.push_back(take_word(text));
}

size_t count_words(std::string_view text) {
  size_t count = 0;
  for (take_spaces(text); !take_word(text).empty(); take_spaces(text)) ++count;
  return count;
}

void append_character(std::string& out, char32_t code) {
  if (code < 0x80) return out.push_back(static_cast<char>(code));
  const int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out += static_cast<char>(0xff80 >> more | code >> 6 * more);
  for (int left = more - 1; left >= 0; --left) out += static_cast<char>(0x80 | (code >> 6 * left & 0x3f));
}

Fields::Fields(std::string_view record) {
  const auto take_field = [&] { return take_front(record, std::min(record.find(field_separator), record.size())); };
  source = take_field();
  for (std::string_view* field : {&target, &alignment}) {
    if (record.empty()) return;
    record.remove_prefix(1);
    *field = take_field();
    ++count;
  }
  later = record;
}

void sort_links(std::vector<Link>& links) {
  if (!std::is_sorted(links.begin(), links.end())) std::sort(links.begin(), links.end());
  links.erase(std::unique(links.begin(), links.end()), links.end());
}

void append_alignment(std::string& out, const std::vector<Link>& links) {
  constexpr size_t most_digits = 10;
  out += field_separator;
  if (links.empty()) return;
  const size_t start = out.size();
  out.resize(start + links.size() * 2 * (most_digits + 1));
  char* next = out.data() + start;
  for (const Link& link : links) {
    next = std::to_chars(next, next + most_digits, link.source).ptr;
    *next++ = '-';
    next = std::to_chars(next, next + most_digits, link.target).ptr;
    *next++ = ' ';
  }
  out.resize(next - out.data() - 1);
}

bool AlignedPair::read(const Fields& fields) {
  split_words(fields.source, source);
  split_words(fields.target, target);
  links.clear();
  std::string_view text = fields.alignment;
  for (take_spaces(text); !text.empty();) {
    Link link{};
    if (!take_index(text, source.size(), link.source) || !text.starts_with('-')) return false;
    text.remove_prefix(1);
    if (!take_index(text, target.size(), link.target) || (take_spaces(text).empty() && !text.empty())) return false;
    links.push_back(link);
  }
  return true;
}

}  // namespace flowtrain::modifiers
