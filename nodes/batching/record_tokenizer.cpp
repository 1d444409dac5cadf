#include "nodes/batching/record_tokenizer.h"

#include <fmt/format.h>

#include <algorithm>

#include "nodes/batching/pool.h"
#include "nodes/corpus/chat.h"
#include "nodes/vocabulary/chat_format.h"

namespace flowtrain {
namespace {

/// The first special token that the text spells. The unknown token does not count, as prepared corpora are full of it.
std::string special_spelled_in(const Vocabulary& vocabulary, std::string_view text) {
  for (AddedTokens::Match match; (match = vocabulary.added_tokens().find(text, Specials::tokens)).token != nullptr;
       text.remove_prefix(match.end)) {
    if (match.token->special && match.token->id != vocabulary.unknown_token()) return match.token->text;
  }
  return {};
}

}  // namespace

RecordTokenizer::RecordTokenizer(const Vocabularies& vocabularies, const TokenizeOptions& options, TokenBlock& tokens)
    : vocabularies_(vocabularies),
      target_(vocabularies.target()),
      options_(options),
      tokens_(tokens),
      start_(vocabularies.start_token()),
      end_(target_.end_token()) {}

void RecordTokenizer::add(std::string_view record, uint64_t number, uint64_t place) {
  marks_ = options_.marks | number;
  const Texts texts(record);
  if (options_.reading == Reading::pairs) {
    if (options_.alpha > 0) sampler_.emplace(options_.alpha, options_.random.fork(place));
    add_pair(texts);
    if (options_.links != LinkUnit::none) add_links(record);
  } else if (options_.reading == Reading::text) {
    is_chat(record) && texts.size() == 1 ? add_chat(record) : add_text(texts);
  } else {
    std::vector<int32_t>& ids = tokens_.target.ids;
    const size_t first = ids.size();
    encode_with_spelling(target_, texts[texts.size() - 1], ids, tokens_.rare);
    tokens_.coverage[1].add(target_, texts[texts.size() - 1], std::span(ids).subspan(first));
    ids.push_back(end_);
  }
  tokens_.target.end_sequence();
  if (options_.counts_bytes) count_bytes(record);
}

void RecordTokenizer::count_bytes(std::string_view record) {
  // The end token stands for the line's end, which is one byte.
  const Texts texts(record);
  size_t bytes = texts[texts.size() - 1].size() + 1;
  if (is_chat(record) && texts.size() == 1) {
    bytes = 0;
    for (const int32_t id : tokens_.target[tokens_.target.count() - 1]) {
      if (has_mark(id)) continue;
      bytes += target_.added_tokens().with_id(id) != nullptr ? 1 : target_.text_of_token(id).size();
    }
  }
  tokens_.text_bytes.push_back(static_cast<uint32_t>(bytes));
}

Specials RecordTokenizer::specials(Specials usual) const {
  if ((marks_ & RecordMarks::special_tokens) != 0) return Specials::tokens;
  if ((marks_ & RecordMarks::no_special_tokens) != 0) return Specials::text;
  return (marks_ & RecordMarks::specials_but_end) != 0 ? Specials::all_but_end : usual;
}

void RecordTokenizer::encode(size_t side, const Vocabulary& vocabulary, std::string_view text, Specials how,
                             std::vector<int32_t>& ids) {
  const size_t first = ids.size();
  Coverage& coverage = tokens_.coverage.at(side);
  text = vocabularies_.take_language(text, ids);
  if (sampler_) {
    vocabulary.encode_sampled(text, how, *sampler_, ids);
  } else {
    how == Specials::text ? vocabulary.encode(text, ids) : vocabulary.encode_special(text, how, ids);
  }
  coverage.add(vocabulary, text, std::span(ids).subspan(first));
  if (how == Specials::text && (marks_ & RecordMarks::no_special_tokens) == 0 && coverage.spelled_special.empty())
    coverage.spelled_special = special_spelled_in(vocabulary, text);
}

void RecordTokenizer::add_pair(const Texts& texts) {
  const Specials how = specials(Specials::text);
  encode(0, vocabularies_.source(), texts[0], how, tokens_.source.ids);
  tokens_.source.ids.push_back(vocabularies_.source().end_token());
  tokens_.source.end_sequence();
  encode(1, target_, texts[texts.size() - 1], how, tokens_.target.ids);
  tokens_.target.ids.push_back(end_);
  if (start_ != end_) tokens_.frames.push_back({.start = start_});
}

void RecordTokenizer::add_links(std::string_view record) {
  const modifiers::Fields fields(own_fields(record));
  const std::span<const int32_t> source = tokens_.source[tokens_.source.count() - 1];
  const auto target = std::span<const int32_t>(tokens_.target.ids).subspan(tokens_.target.offsets.back());
  const Linker::Pair pair{source.first(source.size() - 1), target.first(target.size() - 1)};
  Linker& linker = linker_ ? *linker_ : linker_.emplace(vocabularies_);
  tokens_.bad_links.push_back(fields.aligned() &&
                              !linker.add_token_links(fields, options_.links, pair, tokens_.links.ids));
  tokens_.links.end_sequence();
}

void RecordTokenizer::encode_completion(const Texts& texts, TokenBlock::Frame& frame) {
  std::vector<int32_t>& ids = tokens_.target.ids;
  const size_t first = ids.size();
  const Specials how = specials(Specials::tokens);
  // A vocabulary that has no tokenizer.json had no spellings for its special tokens under `all_but_end`.
  const bool spells_end = how == Specials::all_but_end && target_.file_extension() == ".bpe";
  prompt_.clear();
  encode(0, target_, texts[0], spells_end ? Specials::tokens : how, prompt_);
  if ((marks_ & RecordMarks::fields_apart) != 0 || target_.separates_texts()) {
    ids.insert(ids.end(), prompt_.begin(), prompt_.end());
    frame.unscored = static_cast<int32_t>(prompt_.size());
    return encode(1, target_, texts[1], how, ids);
  }
  target_.encode_special(joined_.assign(texts[0]).append(texts[1]), how, ids);
  const std::span<const int32_t> own = std::span(ids).subspan(first);
  frame.unscored = static_cast<int32_t>(std::ranges::mismatch(prompt_, own).in1 - prompt_.begin());
  frame.shares_token = frame.unscored < std::ssize(prompt_);
  tokens_.coverage[1].add(target_, texts[1], own.subspan(frame.unscored));
}

void RecordTokenizer::add_text(const Texts& texts) {
  std::vector<int32_t>& ids = tokens_.target.ids;
  const auto first = static_cast<ptrdiff_t>(ids.size());
  const bool joins = options_.rule.batch.joins_records();
  TokenBlock::Frame& frame = tokens_.frames.emplace_back();
  if (joins && start_ >= 0 && start_ != end_) ids.push_back(start_);
  texts.size() > 1 ? encode_completion(texts, frame) : encode(1, target_, texts[0], specials(Specials::text), ids);

  // A record that spells its own end does not get a second.
  if (std::ssize(ids) > first + frame.unscored && ids.back() == end_) ids.pop_back();
  if (joins && specials(Specials::text) == Specials::tokens)
    std::replace(ids.begin() + first, ids.end(), end_, end_ | token_mark);
  frame.starts_itself = std::ssize(ids) > first && (joins ? start_ != end_ : start_ < 0);
  ids.push_back(end_);
  if (joins) return;
  frame.start = frame.starts_itself ? ids[first] : start_;
  if (!frame.starts_itself) return;
  ids.erase(ids.begin() + first);
  frame.unscored = std::max(0, frame.unscored - 1);
}

void RecordTokenizer::add_chat(std::string_view record) {
  using Keep = ChatFormat::Options::Keep;
  const BatchOptions::TooLong how = options_.rule.batch.too_long;
  ChatFormat::Encoded chat;
  try {
    // The first token is read, and is no target.
    chat = vocabularies_.chat().encode(record, {std::min<int64_t>(options_.rule.most_target(), INT32_MAX) + 1,
                                                how == BatchOptions::TooLong::drop         ? Keep::all
                                                : how == BatchOptions::TooLong::keep_start ? Keep::start
                                                                                           : Keep::end,
                                                specials(Specials::tokens) == Specials::tokens});
  } catch (const jinja::Rejected& error) {
    throw std::runtime_error(fmt::format(
        "the model's chat template rejects a chat: {}.\n  Check that the template is the one that the run began with.",
        error.what()));
  }
  tokens_.coverage[1].add(target_, record, chat.ids);
  while (chat.ids.size() < 2) {
    chat.ids.insert(chat.ids.begin(), end_);
    chat.scored.insert(chat.scored.begin(), false);
  }
  TokenBlock::Frame& frame = tokens_.frames.emplace_back(
      TokenBlock::Frame{.start = chat.ids[0], .lost = static_cast<int32_t>(chat.lost), .is_chat = true});
  for (size_t place = 1; place < chat.ids.size(); ++place) {
    const bool scored = place < chat.scored.size() && chat.scored[place];
    tokens_.target.ids.push_back(scored ? chat.ids[place] : chat.ids[place] | token_mark);
    frame.unscored += scored ? 0 : 1;
  }
}

}  // namespace flowtrain
