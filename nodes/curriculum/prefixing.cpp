#include "nodes/curriculum/prefixing.h"

#include <charconv>

#include "nodes/curriculum/modifiers/words.h"

namespace flowtrain {
namespace {

/// Appends the links with each number raised. What is no link stays, for the node that reads links to judge.
void append_shifted(std::string& out, std::string_view links, size_t source, size_t target) {
  const char* const end = links.data() + links.size();
  for (const char* next = links.data(); next != end;) {
    uint32_t number = 0;
    const auto [after, error] = std::from_chars(next, end, number);
    if (error != std::errc()) {
      out += *next++;
      continue;
    }
    out += std::to_string(number + (out.ends_with('-') ? target : source));
    next = after;
  }
}

template <class PrefixesOf>
void prefix_each(RecordBlock& block, const PrefixesOf& prefixes_of) {
  const RecordBlock plain = take_records(block);
  for (size_t index = 0; index < plain.size(); ++index)
    block.add(with_prefixes(plain[index], *prefixes_of(plain.numbers[index])), plain.numbers[index]);
}

}  // namespace

std::string with_prefixes(std::string_view record, const Prefixes& prefixes) {
  if (prefixes.empty()) return std::string(record);
  const modifiers::Fields fields(record);
  std::string out = prefixed(prefixes.source, fields.source);
  if (fields.count > 1) (out += field_separator) += prefixed(prefixes.target, fields.target);
  if (fields.aligned())
    append_shifted(out += field_separator, fields.alignment, modifiers::count_words(prefixes.source),
                   modifiers::count_words(prefixes.target));
  return out += fields.later;
}

void add_prefixes(RecordBlock& block, const Prefixes& prefixes) {
  if (!prefixes.empty()) prefix_each(block, [&](uint64_t /*number*/) { return &prefixes; });
}

void add_prefixes(RecordBlock& block, std::span<const Dataset> datasets) {
  const Prefixes none;
  prefix_each(block, [&](uint64_t number) {
    const uint64_t dataset = (number & RecordMarks::prefixes) >> RecordMarks::prefixes_shift;
    return dataset == 0 ? &none : &datasets[dataset - 1].prefixes;
  });
}

}  // namespace flowtrain
