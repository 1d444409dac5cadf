#include "nodes/vocabulary/text_sample.h"

#include <cstring>
#include <numeric>

#include "gpu/random.h"
#include "nodes/common/text/utf8.h"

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

TextSample::TextSample(size_t most_bytes, VocabularySide side) : most_bytes_(most_bytes), side_(side) {
  // Pages take memory only once they are written, and growing by copies would hold the text twice.
  text_.reserve(most_bytes + longest_passage);
  passages_.reserve(most_bytes / sizeof(Passage) + 1);
}

void TextSample::add(const RecordBlock& block) {
  for (size_t record = 0; record < block.size(); ++record) {
    uint32_t part = 0;
    for_each_field(block[record], side_, [&](std::string_view field) {
      while (!field.empty()) {
        const std::string_view text = take_passage(field);
        const Passage passage{block.numbers[record], static_cast<uint32_t>(text_.size()), part++,
                              static_cast<uint32_t>(text.size())};
        if (!keeps(passage)) continue;
        passages_.push_back(passage);
        text_ += text;
        while (bytes() > most_bytes_) thin();
      }
    });
  }
}

std::vector<uint32_t> TextSample::file_order() const {
  std::vector<uint32_t> order(size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](uint32_t place) {
    return std::pair<uint64_t, uint32_t>(passages_[place].record, passages_[place].part);
  });
  return order;
}

bool TextSample::keeps(const Passage& passage) const {
  constexpr Random random(0, "vocabulary sample");
  return random.fork(passage.record).bits(passage.part) <= threshold_;
}

void TextSample::thin() {
  threshold_ -= threshold_ / 8;
  std::erase_if(passages_, [&](const Passage& passage) { return !keeps(passage); });
  uint32_t end = 0;
  for (Passage& passage : passages_) {
    std::memmove(&text_[end], &text_[passage.start], passage.length);
    passage.start = end;
    end += passage.length;
  }
  text_.resize(end);
}

}  // namespace flowtrain
