#include "nodes/curriculum/modifiers/words.h"

#include <charconv>

#include "nodes/common/text/utf8.h"
#include "nodes/corpus/blocks.h"

namespace flowtrain::modifiers {
namespace {

/// The first two bytes of each white space character beyond ASCII.
constexpr std::array<std::string_view, 6> wide_space_starts{"\xc2\x85", "\xc2\xa0", "\xe1\x9a",
                                                            "\xe2\x80", "\xe2\x81", "\xe3\x80"};

/// What a byte can be in white space.
struct ByteRoles {
  bool whole = false;
  uint8_t first = 0;   ///< Has a bit for each of `wide_space_starts` that begins with this byte.
  uint8_t second = 0;  ///< Has a bit for each of `wide_space_starts` that ends with this byte.
};

constexpr std::array<ByteRoles, 256> byte_roles = [] {
  std::array<ByteRoles, 256> table{};
  for (const char byte : std::string_view("\t\n\v\f\r\x1c\x1d\x1e\x1f ")) table[byte].whole = true;
  for (size_t index = 0; index < wide_space_starts.size(); ++index) {
    table[static_cast<uint8_t>(wide_space_starts[index][0])].first |= 1 << index;
    table[static_cast<uint8_t>(wide_space_starts[index][1])].second |= 1 << index;
  }
  return table;
}();

const ByteRoles& roles_of(char byte) { return byte_roles[static_cast<uint8_t>(byte)]; }

bool may_begin_wide_space(std::string_view text, size_t place) {
  return (roles_of(text[place]).first & roles_of(text[std::min(place + 1, text.size() - 1)]).second) != 0;
}

size_t wide_space_length(std::string_view text) {
  const size_t size = text.size();
  return is_white_space(take_character(text)) ? size - text.size() : 0;
}

/// The bytes of the white space character that `text` begins with, or 0. `text` is not empty.
inline size_t space_length(std::string_view text) {
  if (is_ascii(text[0])) return roles_of(text[0]).whole ? 1 : 0;
  return may_begin_wide_space(text, 0) ? wide_space_length(text) : 0;
}

/// Notes the words' edges a stretch at a time and with no branch, as one would be mispredicted at each edge.
template <class Visit>
void for_each_word(std::string_view text, const Visit& visit) {
  constexpr size_t stretch = 256;
  std::array<size_t, stretch + 2> edges;
  size_t count = 0;
  bool was_space = true;
  for (size_t place = 0; place < text.size();) {
    for (const size_t end = std::min(place + stretch, text.size()); place < end; ++place) {
      bool space = roles_of(text[place]).whole;
      edges[count] = place;
      if (may_begin_wide_space(text, place)) [[unlikely]] {
        const size_t length = wide_space_length(text.substr(place));
        space = length > 0;
        place += space ? length - 1 : 0;
      }
      count += static_cast<size_t>(space != was_space);
      was_space = space;
    }
    for (size_t edge = 1; edge < count; edge += 2)
      visit(std::string_view(text.data() + edges[edge - 1], edges[edge] - edges[edge - 1]));
    if (!was_space) edges[0] = edges[count - 1];
    count %= 2;
  }
  if (!was_space) visit(text.substr(edges[0]));
}

std::string_view take_front(std::string_view& text, size_t size) {
  const std::string_view front(text.data(), size);
  text.remove_prefix(size);
  return front;
}

/// Parses the number at the front of `text` into `index`, and removes it. Returns false if there is no number below
/// `bound`.
inline bool take_index(std::string_view& text, size_t bound, uint32_t& index) {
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

bool is_space(char32_t code) { return code < 0x80 ? byte_roles[code].whole : is_white_space(code); }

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
  for_each_word(text, [&](std::string_view word) { words.push_back(word); });
}

size_t count_words(std::string_view text) {
  size_t count = 0;
  for_each_word(text, [&](std::string_view /*word*/) { ++count; });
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
  const auto key = [](const Link& link) { return uint64_t{link.source} << 32 | link.target; };
  if (!std::ranges::is_sorted(links, {}, key)) std::ranges::sort(links, {}, key);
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

bool read_links(std::string_view text, size_t sources, size_t targets, std::vector<Link>& links) {
  links.clear();
  bool good = true;
  for_each_word(text, [&](std::string_view word) {
    Link& link = links.emplace_back();
    good = good && take_index(word, sources, link.source) && take_front(word, word.empty() ? 0 : 1) == "-" &&
           take_index(word, targets, link.target) && word.empty();
  });
  return good;
}

bool AlignedPair::read(const Fields& fields) {
  split_words(fields.source, source);
  split_words(fields.target, target);
  return read_links(fields.alignment, source.size(), target.size(), links);
}

}  // namespace flowtrain::modifiers
