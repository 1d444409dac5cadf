#include "nodes/vocabulary/added_tokens.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "nodes/common/text/utf8.h"

namespace flowtrain {
namespace {

std::vector<AddedToken> with_distinct_spellings(std::vector<AddedToken> tokens) {
  std::unordered_set<std::string> seen{""};
  std::erase_if(tokens, [&](const AddedToken& token) { return !seen.insert(token.text).second; });
  return tokens;
}

std::vector<pieces::Trie::Key> spellings_of(const std::vector<AddedToken>& tokens) {
  std::vector<pieces::Trie::Key> keys;
  keys.reserve(tokens.size());
  for (const AddedToken& token : tokens) keys.push_back({token.text, static_cast<int32_t>(keys.size())});
  return keys;
}

AddedTokens::Match with_stripped_space(std::string_view text, AddedTokens::Match match) {
  while (match.token->strips_left && match.begin > 0) {
    size_t before = match.begin - 1;
    while (continues_character(text[before])) --before;
    if (!is_blank(text.substr(before, match.begin - before))) break;
    match.begin = before;
  }
  for (std::string_view rest = text.substr(match.end);
       match.token->strips_right && !rest.empty() && is_white_space(take_character(rest));)
    match.end = text.size() - rest.size();
  return match;
}

}  // namespace

AddedTokens::AddedTokens(std::vector<AddedToken> tokens, int32_t end)
    : tokens_(with_distinct_spellings(std::move(tokens))), end_(end), trie_(spellings_of(tokens_)) {
  for (AddedToken& token : tokens_) {
    token.special = token.special || token.id == end;
    only_specials_ = only_specials_ && token.special;
    if (!std::exchange(begins_.at(static_cast<uint8_t>(token.text[0])), true)) first_bytes_ += token.text[0];
  }
}

const AddedToken* AddedTokens::named(std::string_view text) const {
  const int32_t place = trie_.id_at(trie_.follow(pieces::Trie::root, text));
  return place == pieces::Trie::none ? nullptr : &tokens_[place];
}

const AddedToken* AddedTokens::with_id(int32_t id) const {
  const auto found = std::ranges::find(tokens_, id, &AddedToken::id);
  return found == tokens_.end() ? nullptr : &*found;
}

AddedTokens::Match AddedTokens::find(std::string_view text, Specials how) const {
  const bool hopeless = tokens_.empty() || (only_specials_ && how == Specials::text);
  for (size_t place = 0; !hopeless && place < text.size(); ++place) {
    if (first_bytes_.size() == 1) place = text.find(first_bytes_[0], place);
    if (place == std::string_view::npos) break;
    if (!begins_[static_cast<uint8_t>(text[place])]) continue;
    Match match;
    trie_.for_each_prefix(text.substr(place), [&](int32_t index, size_t length) {
      const AddedToken& token = tokens_[index];
      if (how == Specials::text ? token.special : how == Specials::all_but_end && token.id == end_) return;
      match = {place, place + length, &token};
    });
    if (match.token != nullptr) return with_stripped_space(text, match);
  }
  return {text.size(), text.size()};
}

std::string AddedTokens::with_guards(std::string_view text) const {
  std::string guarded;
  while (!text.empty()) {
    bool special = false;
    trie_.for_each_prefix(text, [&](int32_t index, size_t /*length*/) { special = special || tokens_[index].special; });
    const char* start = text.data();
    take_character(text);
    guarded.append(start, text.data()).append(special ? spelling_guard : "");
  }
  return guarded;
}

std::string AddedTokens::without_guards(std::string_view text) {
  std::string plain;
  for (size_t guard = 0; (guard = text.find(spelling_guard)) != std::string_view::npos;
       text.remove_prefix(guard + spelling_guard.size()))
    plain += text.substr(0, guard);
  return plain += text;
}

}  // namespace flowtrain
