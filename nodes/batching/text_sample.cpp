#include "nodes/batching/text_sample.h"

#include <cstring>

#include "nodes/corpus/utf8.h"

namespace flowtrain {
namespace {

/// Ends it before a space where there is one, and never inside a character.
std::string_view take_passage(std::string_view& text) {
  size_t length = text.size();
  if (length > TextSample::longest_passage) {
    length = TextSample::longest_passage;
    const size_t space = text.rfind(' ', length);
    if (space != std::string_view::npos && space > length / 2) length = space;
    while (continues_character(text[length])) --length;
  }
  const std::string_view passage = text.substr(0, length);
  text.remove_prefix(length);
  return passage;
}

}  // namespace

void TextSample::add(const RecordBlock& block) {
  constexpr Random random(0, "vocabulary sample");
  for (size_t record = 0; record < block.size(); ++record) {
    const Random hashes = random.fork(block.numbers[record]);
    uint64_t passage = 0;
    for_each_part(block[record], field_separator, [&](std::string_view field) {
      while (!field.empty()) offer(take_passage(field), hashes.bits(passage++));
    });
  }
}

void TextSample::offer(std::string_view passage, uint64_t hash) {
  if (hash > threshold_) return;
  passages_.push_back({hash, static_cast<uint32_t>(text_.size()), static_cast<uint32_t>(passage.size())});
  text_ += passage;
  while (bytes() > most_bytes_) thin();
}

void TextSample::thin() {
  threshold_ -= threshold_ / 8;
  std::erase_if(passages_, [&](const Passage& passage) { return passage.hash > threshold_; });
  uint32_t end = 0;
  for (Passage& passage : passages_) {
    std::memmove(&text_[end], &text_[passage.start], passage.length);
    passage.start = end;
    end += passage.length;
  }
  text_.resize(end);
}

}  // namespace flowtrain
