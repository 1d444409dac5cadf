#include "nodes/vocabulary/bpe/encoder.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/sentencepiece/splitter.h"

namespace flowtrain::bpe {
namespace {

using pieces::WordCache;

constexpr int32_t none = -1;

uint64_t pair_of(int32_t left, int32_t right) {
  return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
}

}  // namespace

BpeEncoder::BpeEncoder(const Tokenizer& model, int32_t end)
    : model_(model), end_(end), rules_(std::bit_ceil(2 * model.merges.size() + 2)) {
  byte_ids_.fill(none);
  for (const int32_t id : model.spelled) {
    const std::string& token = model.tokens[id];
    if (token.size() == 1) byte_ids_[static_cast<uint8_t>(token[0])] = id;
    if (model.whole_words && id != end && whole_words_.add(token) == std::ssize(whole_word_ids_)) {
      whole_word_ids_.push_back(id);
    }
  }
  for (int32_t rank = 0; rank < std::ssize(model.merges); ++rank) {
    const auto& [left, right, result] = model.merges[rank];
    if (result != end) rules_[place_of(pair_of(left, right))] = {pair_of(left, right), rank, result};
  }

  std::vector<Tokenizer::Added> added = model.added;
  std::ranges::sort(added, std::greater(), [&](const Tokenizer::Added& one) { return model.tokens[one.id].size(); });
  for (const bool late : {false, true}) {
    if (std::ranges::count(added, late, &Tokenizer::Added::late) == 0) continue;
    AddedTokens& pass = passes_.emplace_back();
    for (const Tokenizer::Added& one : added) {
      if (one.late == late) pass[static_cast<uint8_t>(model.tokens[one.id][0])].push_back(one.id);
    }
  }
}

void BpeEncoder::encode(std::string_view text, bool with_end, std::vector<int32_t>& ids) const {
  encode_added(text, 0, with_end, ids);
}

size_t BpeEncoder::place_of(uint64_t pair) const {
  for (size_t place = pair * 0x9e3779b97f4a7c15 >> 36;; ++place) {
    place &= rules_.size() - 1;
    if (rules_[place].pair == pair || rules_[place].rank == none) return place;
  }
}

void BpeEncoder::encode_added(std::string_view text, size_t pass, bool with_end, std::vector<int32_t>& ids) const {
  if (pass == passes_.size()) return encode_stretches(text, ids);
  size_t start = 0;
  for (size_t place = 0; place < text.size(); ++place) {
    for (const int32_t id : passes_[pass][static_cast<uint8_t>(text[place])]) {
      if (!text.substr(place).starts_with(model_.tokens[id]) || (id == end_ && !with_end)) continue;
      encode_added(text.substr(start, place - start), pass + 1, with_end, ids);
      ids.push_back(id);
      start = place + model_.tokens[id].size();
      place = start - 1;
      break;
    }
  }
  encode_added(text.substr(start), pass + 1, with_end, ids);
}

void BpeEncoder::encode_stretches(std::string_view text, std::vector<int32_t>& ids) const {
  constexpr size_t stretch = 64 << 10;
  const auto is_pattern = [](Cut cut) { return cut == Cut::gpt2 || cut == Cut::llama3; };
  // Under both patterns, a word ends before a space that follows anything but white space.
  for (size_t space = stretch; text.size() > stretch && std::ranges::any_of(model_.cuts, is_pattern) &&
                               (space = text.find(' ', space)) != std::string_view::npos;
       ++space) {
    size_t before = space - 1;
    while (continues_character(text[before])) --before;
    if (is_ascii(text[before]) ? text[before] <= ' ' : is_blank(text.substr(before, space - before))) continue;
    encode_words(text.substr(0, space), ids);
    text.remove_prefix(std::exchange(space, stretch));
  }
  encode_words(text, ids);
}

void BpeEncoder::encode_words(std::string_view text, std::vector<int32_t>& ids) const {
  if (text.empty()) return;
  pieces::ThreadMemory<std::string> own_text(text.size());
  pieces::ThreadMemory<std::vector<std::string_view>> own_words(text.size());
  std::string& padded = *own_text;  // The cache reads past a word's end.
  std::vector<std::string_view>& words = *own_words;
  padded.assign(model_.prefix_space && text[0] != ' ' ? 1 : 0, ' ').append(text).append(sizeof(WordCache::Key), '\0');
  words.clear();
  cut_words({padded.data(), padded.size() - sizeof(WordCache::Key)}, model_.cuts, words);

  for (const std::string_view word : words) {
    if (word.size() > WordCache::longest_word) {
      merge(word, ids);
      continue;
    }
    const WordCache::Key key = WordCache::key_of(word);
    WordCache::Split split;
    if (cache_.find(key, split)) {
      for (const int32_t id : split.ids) {
        if (id == none) break;
        ids.push_back(id);
      }
      continue;
    }
    const size_t first = ids.size();
    merge(word, ids);
    if (ids.size() - first > WordCache::most_ids) continue;
    split.ids.fill(none);
    std::ranges::copy(std::span(ids).subspan(first), split.ids.begin());
    cache_.store(key, split);
  }
}

void BpeEncoder::merge(std::string_view word, std::vector<int32_t>& ids) const {
  if (const int32_t number = whole_words_.find(word); number != WordIndex::none) {
    return ids.push_back(whole_word_ids_[number]);
  }
  struct Symbol {
    int32_t id;  ///< `none` once it is merged into the one before.
    int32_t before;
    int32_t after;
  };
  thread_local std::vector<Symbol> symbols;
  thread_local std::vector<uint64_t> heap;  // A merge's rank, and then the place of its left symbol.
  symbols.clear();
  for (const char byte : word) {
    const auto place = static_cast<int32_t>(symbols.size());
    const int32_t id = byte_ids_[static_cast<uint8_t>(byte)];
    if (id != none) symbols.push_back({id, place - 1, place + 1});
  }
  const auto count = static_cast<int32_t>(symbols.size());
  const auto rule_at = [&](int32_t place) {
    if (place == none || symbols[place].id == none || symbols[place].after == count) return Rule{};
    return rules_[place_of(pair_of(symbols[place].id, symbols[symbols[place].after].id))];
  };
  const auto offer = [&](int32_t place) {
    const int32_t rank = rule_at(place).rank;
    if (rank == none) return;
    heap.push_back(pair_of(rank, place));
    std::ranges::push_heap(heap, std::greater());
  };
  for (int32_t place = 0; place < count; ++place) offer(place);
  while (!heap.empty()) {
    std::ranges::pop_heap(heap, std::greater());
    const auto rank = static_cast<int32_t>(heap.back() >> 32);
    const auto place = static_cast<int32_t>(heap.back());
    heap.pop_back();
    // The library takes an offer for as long as the pair at its place gives the same token.
    if (rule_at(place).result != model_.merges[rank].result) continue;
    Symbol& left = symbols[place];
    left.id = model_.merges[rank].result;
    symbols[left.after].id = none;
    left.after = symbols[left.after].after;
    if (left.after != count) symbols[left.after].before = place;
    offer(left.before);
    offer(place);
  }
  for (int32_t place = 0; place < count; place = symbols[place].after) ids.push_back(symbols[place].id);
}

}  // namespace flowtrain::bpe
