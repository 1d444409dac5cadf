#include "nodes/batching/links.h"

#include <algorithm>
#include <utility>

namespace flowtrain {
namespace {

std::string text_of_links(std::vector<modifiers::Link> links) {
  modifiers::sort_links(links);
  std::string text;
  modifiers::append_alignment(text, links);
  return text.substr(1);
}

/// The number of the word that has the token, or the count of words if none does.
uint32_t word_with(const std::vector<TokenWords::Range>& words, int32_t token) {
  return static_cast<uint32_t>(std::ranges::upper_bound(words, token, {}, &TokenWords::Range::end) - words.begin());
}

void one_word_each(size_t tokens, std::vector<TokenWords::Range>& words) {
  words.clear();
  for (int32_t place = 0; std::cmp_less(place, tokens); ++place) words.push_back({place, place + 1});
}

}  // namespace

bool Linker::add_token_links(const modifiers::Fields& fields, LinkUnit unit, const Pair& tokens,
                             std::vector<int32_t>& links) {
  if (unit == LinkUnit::words) {
    source_words_.find(tokens.source, source_);
    target_words_.find(tokens.target, target_);
    if (source_.size() != modifiers::count_words(fields.source) ||
        target_.size() != modifiers::count_words(fields.target))
      return false;
  } else {
    one_word_each(tokens.source.size(), source_);
    one_word_each(tokens.target.size(), target_);
  }
  if (!modifiers::read_links(fields.alignment, source_.size(), target_.size(), given_)) return false;
  places_.clear();
  // A word of very many tokens is no word that an aligner could place, and its links would fill the memory.
  constexpr int32_t most_tokens = 64;
  for (const modifiers::Link& link : given_) {
    const TokenWords::Range from = source_[link.source];
    const TokenWords::Range to = target_[link.target];
    if (from.end - from.begin > most_tokens || to.end - to.begin > most_tokens) continue;
    for (int32_t target = to.begin; target < to.end; ++target) {
      for (int32_t source = from.begin; source < from.end; ++source) places_.emplace_back(target, source);
    }
  }
  std::ranges::sort(places_);
  places_.erase(std::unique(places_.begin(), places_.end()), places_.end());
  for (const auto& [target, source] : places_) links.insert(links.end(), {target, source});
  return true;
}

std::string Linker::word_links(const Pair& tokens, std::span<const int32_t> attended, modifiers::Link skipped) {
  source_words_.find(tokens.source, source_);
  target_words_.find(tokens.target, target_);
  std::vector<modifiers::Link> links;
  for (int32_t place = 0; place < std::ssize(attended); ++place) {
    const uint32_t source = word_with(source_, attended[place]);
    const uint32_t target = word_with(target_, place);
    if (source >= skipped.source && source < source_.size() && target >= skipped.target && target < target_.size())
      links.push_back({source - skipped.source, target - skipped.target});
  }
  return text_of_links(std::move(links));
}

std::string token_links(std::span<const int32_t> attended) {
  std::vector<modifiers::Link> links;
  links.reserve(attended.size());
  for (uint32_t place = 0; place < attended.size(); ++place)
    links.push_back({static_cast<uint32_t>(attended[place]), place});
  return text_of_links(std::move(links));
}

}  // namespace flowtrain
