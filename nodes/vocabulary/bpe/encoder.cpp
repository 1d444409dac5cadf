#include "nodes/vocabulary/bpe/encoder.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <algorithm>
#include <functional>
#include <utility>

#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/sentencepiece/model.h"
#include "nodes/vocabulary/sentencepiece/normalizer.h"
#include "nodes/vocabulary/sentencepiece/splitter.h"

namespace flowtrain::bpe {
namespace {

using pieces::WordCache;

constexpr int32_t none = -1;

uint64_t pair_of(int32_t left, int32_t right) {
  return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
}

/// Returns the text in a normalization form of Unicode. The result may lie in `room`.
std::string_view in_form(Tokenizer::Form form, std::string_view text, std::string& room) {
  using icu::Normalizer2;
  static constexpr std::array instances{Normalizer2::getNFCInstance, Normalizer2::getNFKCInstance,
                                        Normalizer2::getNFDInstance, Normalizer2::getNFKDInstance};
  UErrorCode status = U_ZERO_ERROR;
  const Normalizer2* normalizer = instances.at(static_cast<size_t>(form) - 1)(status);
  const icu::StringPiece piece(text.data(), static_cast<int32_t>(text.size()));
  if (U_SUCCESS(status) != 0 && normalizer->isNormalizedUTF8(piece, status) != 0) return text;
  icu::StringByteSink<std::string> sink(&room);
  if (U_SUCCESS(status) != 0) normalizer->normalizeUTF8(0, piece, sink, nullptr, status);
  if (U_FAILURE(status) != 0)
    throw std::runtime_error(std::string("ICU cannot normalize a text: ") + u_errorName(status));
  return room;
}

}  // namespace

BpeEncoder::BpeEncoder(const Tokenizer& model, int32_t end)
    : model_(model), rules_(std::bit_ceil(2 * model.merges.size() + 2)), added_(model.added, end) {
  byte_ids_.fill(none);
  for (const int32_t id : model.spelled) {
    const std::string& token = model.tokens[id];
    if (token.size() == 1) byte_ids_[static_cast<uint8_t>(token[0])] = id;
    if (model.of_characters && token.size() > 1 && pieces::character_length(token) == token.size() &&
        characters_.add(token) == std::ssize(character_ids_))
      character_ids_.push_back(id);
    for (size_t space = 0;
         model.of_characters && !model.cuts_at_spaces && (space = token.find(' ', space + 1)) != std::string::npos;)
      joins_space_.at(static_cast<uint8_t>(token[space - 1])) = true;
    if (model.whole_words && id != end && whole_words_.add(token) == std::ssize(whole_word_ids_)) {
      whole_word_ids_.push_back(id);
    }
  }
  for (int32_t rank = 0; rank < std::ssize(model.merges); ++rank) {
    const auto& [left, right, result] = model.merges[rank];
    if (result != end) rules_[place_of(pair_of(left, right))] = {pair_of(left, right), rank, result};
  }

  // Where the space itself is unknown, a run of unknown characters would reach across a cut.
  if (byte_ids_[' '] == none && !model.cuts_at_spaces) joins_space_.fill(true);
  std::vector<AddedToken> late = model.late;
  for (AddedToken& token : late) {
    std::string room;
    token.text = std::string(normalize(token.text, room));
  }
  late_ = AddedTokens(std::move(late), end);
}

void BpeEncoder::encode(std::string_view text, Specials how, std::vector<int32_t>& ids) const {
  // A special token may be among the late ones, so the guards stay until those are found.
  const Specials early = how == Specials::guarded ? Specials::tokens : how;
  added_.split(text, early, ids, [&](std::string_view part, bool first) {
    std::string room;
    late_.split(normalize(part, room), how, ids, [&](std::string_view words, bool first_within) {
      encode_stretches(words, first && first_within, ids);
    });
  });
}

std::string_view BpeEncoder::normalize(std::string_view text, std::string& room) const {
  if (model_.form != Tokenizer::Form::none) text = in_form(model_.form, text, room);
  if (!model_.of_characters) return text;
  if (model_.rules) {
    std::string buffer;
    text = room = model_.rules->normalize(text, buffer);
  }
  if (model_.squeezes_spaces && text.find("  ") != std::string_view::npos) {
    std::string squeezed;
    std::ranges::unique_copy(text, std::back_inserter(squeezed),
                             [](char left, char right) { return left == ' ' && right == ' '; });
    text = room = std::move(squeezed);
  }
  if (text.find(pieces::space_mark) != std::string_view::npos) text = room = pieces::with_plain_spaces(text);
  if (model_.normalizer_adds_space) text = room = ' ' + std::string(text);
  return text;
}

size_t BpeEncoder::place_of(uint64_t pair) const {
  for (size_t place = pair * 0x9e3779b97f4a7c15 >> 36;; ++place) {
    place &= rules_.size() - 1;
    if (rules_[place].pair == pair || rules_[place].rank == none) return place;
  }
}

void BpeEncoder::encode_stretches(std::string_view text, bool begins_text, std::vector<int32_t>& ids) const {
  constexpr size_t stretch = 64 << 10;
  const auto ends_words_at_spaces = [&] {
    const auto has = [&](Cut cut) { return std::ranges::count(model_.cuts, cut, &CutStep::cut) > 0; };
    return !has(Cut::pattern) && (has(Cut::gpt2) || has(Cut::llama3) || has(Cut::qwen2));
  };
  // Under the usual patterns, a word ends before a space that follows anything but white space.
  for (size_t space = stretch; text.size() > stretch && (model_.of_characters || ends_words_at_spaces()) &&
                               (space = text.find(' ', space)) != std::string_view::npos;
       ++space) {
    size_t before = space - 1;
    if (joins_space_[static_cast<uint8_t>(text[before])]) continue;
    while (continues_character(text[before])) --before;
    if (is_ascii(text[before]) ? text[before] <= ' ' : is_blank(text.substr(before, space - before))) continue;
    encode_words(text.substr(0, space), adds_space(model_.prefix, begins_text), ids);
    text.remove_prefix(std::exchange(space, stretch));
  }
  encode_words(text, adds_space(model_.prefix, begins_text), ids);
}

void BpeEncoder::cut_at_spaces(std::string_view text, std::vector<std::string_view>& words) const {
  for (size_t space = 0; (space = text.find(' ', space + 1)) != std::string_view::npos;) {
    if (joins_space_[static_cast<uint8_t>(text[space - 1])]) continue;
    words.push_back(text.substr(0, space));
    text.remove_prefix(std::exchange(space, 0));
  }
  words.push_back(text);
}

void BpeEncoder::spell(std::string_view word, std::vector<int32_t>& ids) const {
  for (bool after_unknown = false; !word.empty();) {
    const std::string_view unit = word.substr(0, model_.of_characters ? pieces::character_length(word) : 1);
    word.remove_prefix(unit.size());
    int32_t id = byte_ids_[static_cast<uint8_t>(unit[0])];
    if (unit.size() > 1) {
      const int32_t number = characters_.find(unit);
      id = number == WordIndex::none ? none : character_ids_[number];
    }
    const std::string_view bytes = unit == " " ? pieces::space_mark : unit;
    const auto token_of = [&](char byte) { return model_.fallback[static_cast<uint8_t>(byte)]; };
    const bool unknown = id == none && (model_.fallback.empty() || std::ranges::count(bytes, none, token_of) > 0);
    if (id != none) {
      ids.push_back(id);
    } else if (!unknown) {
      std::ranges::transform(bytes, std::back_inserter(ids), token_of);
    } else if (model_.unknown != none && !(after_unknown && model_.fuses_unknown)) {
      ids.push_back(model_.unknown);
    }
    after_unknown = unknown;
  }
}

void BpeEncoder::encode_words(std::string_view text, bool wants_space, std::vector<int32_t>& ids) const {
  if (text.empty()) return;
  pieces::ThreadMemory<std::string> own_text(text.size());
  pieces::ThreadMemory<std::vector<std::string_view>> own_words(text.size());
  std::string& padded = *own_text;  // The cache reads past a word's end.
  std::vector<std::string_view>& words = *own_words;
  padded.assign(wants_space && text[0] != ' ' ? 1 : 0, ' ').append(text).append(sizeof(WordCache::Key), '\0');
  words.clear();
  const std::string_view whole(padded.data(), padded.size() - sizeof(WordCache::Key));
  model_.of_characters ? cut_at_spaces(whole, words) : cut_words(whole, model_.cuts, words);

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
  const size_t first = ids.size();
  spell(word, ids);
  for (const int32_t id : std::span(ids).subspan(first)) {
    const auto place = static_cast<int32_t>(symbols.size());
    symbols.push_back({id, place - 1, place + 1});
  }
  ids.resize(first);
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
