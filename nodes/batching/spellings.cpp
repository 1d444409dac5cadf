#include "nodes/batching/spellings.h"

#include "gpu/models/config.h"
#include "nodes/vocabulary/listed_vocabulary.h"

namespace flowtrain {
namespace {

constexpr uint32_t number_mask = INT32_MAX;

}  // namespace

void encode_with_spelling(const Vocabulary& vocabulary, std::string_view text, std::vector<int32_t>& ids,
                          RareWords& rare) {
  size_t next = ids.size();
  vocabulary.encode(text, ids);
  const int32_t unknown = vocabulary.unknown_token();
  for_each_word(text, [&](std::string_view word) {
    int32_t& id = ids[next++];
    if (id != unknown) return;
    rare.text += word.substr(0, gpu::SpellingConfig::longest_word);
    id = ~static_cast<int32_t>(rare.ends.size());
    rare.ends.push_back(static_cast<uint32_t>(rare.text.size()));
  });
}

void Spellings::keep(RareWords rare, std::vector<int32_t>& ids, uint64_t end) {
  if (rare.ends.empty()) return;
  for (int32_t& id : ids) {
    if (id < 0) id = ~static_cast<int32_t>((next_ + ~id) & number_mask);
  }
  const Block& block = blocks_.emplace_back(Block{std::move(rare), next_, end});
  next_ += block.words.ends.size();
}

void Spellings::forget(uint64_t place) {
  while (!blocks_.empty() && blocks_.front().end <= place) blocks_.pop_front();
}

std::string_view Spellings::rare_word(int32_t id) const {
  const auto since_oldest = [&](uint32_t number) { return (number - blocks_.front().first) & number_mask; };
  const Block& block = *std::prev(std::ranges::upper_bound(
      blocks_, since_oldest(~id), {}, [&](const Block& each) { return since_oldest(each.first); }));
  const uint32_t index = (~id - block.first) & number_mask;
  const uint32_t start = index == 0 ? 0 : block.words.ends[index - 1];
  return std::string_view(block.words.text).substr(start, block.words.ends[index] - start);
}

void Spellings::spell(gpu::TokenBatch& batch) const {
  gpu::Lexicon& lexicon = batch.words;
  const int32_t end = vocabulary_->end_token();
  lexicon = {.spellings = {.offsets = {0, 0, 0}}, .tokens = {vocabulary_->sentence_start(), end}};
  WordIndex seen;
  const auto number_of = [&](int32_t id) {
    if (id == end) return gpu::Lexicon::sentence_end;
    const std::string word = id < 0 ? std::string(rare_word(id)) : vocabulary_->decode({&id, 1});
    const int32_t number = seen.add(word) + gpu::Lexicon::sentence_end + 1;
    if (number < lexicon.spellings.count()) return number;
    for (const char byte : std::string_view(word).substr(0, gpu::SpellingConfig::longest_word))
      lexicon.spellings.ids.push_back(static_cast<unsigned char>(byte));
    lexicon.spellings.end_sequence();
    lexicon.tokens.push_back(id < 0 ? vocabulary_->unknown_token() : id);
    return number;
  };
  for (std::vector<int32_t>* ids : {&batch.starts, &batch.target.ids, &batch.mirror.ids})
    std::ranges::transform(*ids, ids->begin(), number_of);
}

}  // namespace flowtrain
