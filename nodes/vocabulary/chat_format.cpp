#include "nodes/vocabulary/chat_format.h"

#include <algorithm>

#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"

namespace flowtrain {
namespace {

/// A vocabulary that lacks ChatML's end of a turn could never stop at it, so its own end token stands in.
std::string template_for(const Vocabulary& vocabulary, const ChatSettings& settings) {
  if (!settings.source.empty()) return settings.source;
  return vocabulary.added_tokens().named("<|im_end|>") != nullptr ? chatml_template() : chatml_template("eos_token");
}

jinja::Value with_guarded_content(const jinja::Value& turn, const AddedTokens& tokens) {
  std::vector<jinja::Value> values(turn.values().begin(), turn.values().end());
  for (size_t index = 0; index < values.size(); ++index) {
    if (turn.items()[index].text() == "content") values[index] = tokens.with_guards(values[index].text());
  }
  return jinja::Value::mapping({turn.items().begin(), turn.items().end()}, std::move(values));
}

}  // namespace

ChatFormat::ChatFormat(const Vocabulary& vocabulary, const ChatSettings& settings, std::vector<int32_t> stop_tokens)
    : vocabulary_(vocabulary),
      source_(template_for(vocabulary, settings)),
      template_({source_, settings.variables}),
      stop_tokens_(std::move(stop_tokens)) {
  find_closers();
}

void ChatFormat::find_closers() {
  const AddedTokens& tokens = vocabulary_.added_tokens();
  std::vector<jinja::Value> turns;
  for (const char* content : {"First question", "First answer", "Second question", "Second answer"})
    turns.push_back(jinja::Value::dict({{"role", turns.size() % 2 == 0 ? "user" : "assistant"}, {"content", content}}));
  // Some templates end the last reply with another token than an earlier one, and some take only one exchange.
  for (const size_t count : {2, 4}) {
    ChatTemplate::Rendered chat;
    try {
      chat = template_.render(Turns(turns).first(count));
    } catch (const jinja::Rejected&) {
      continue;
    }
    if (count == 2) warn_if_prompt_differs(chat);
    std::string_view tail = std::string_view(chat.text).substr(chat.replies[0].content_end);
    tail = tail.substr(0, tail.find("Second question"));
    for (AddedTokens::Match match; (match = tokens.find(tail, Specials::tokens)).token != nullptr;
         tail.remove_prefix(match.end)) {
      if (is_blank(match.token->text)) continue;
      // After an earlier reply, a token that is far from it opens the next turn.
      if (count == 4 && !is_blank(tail.substr(0, match.begin))) break;
      if (count == 2 && std::ranges::count(stop_tokens_, match.token->id) == 0) stop_tokens_.push_back(match.token->id);
      if (count == 2 || match.begin == 0) closers_.push_back(match.token->text);
      break;
    }
    if (count == 2 && closers_.empty())
      throw UsageError(
          "the chat template puts no token after an assistant's turn that could stop it.\n  Add {{ eos_token }} there "
          "in a copy, and name that in vocab.chat_template.");
  }
  for (const int32_t id : stop_tokens_) {
    if (const AddedToken* token = tokens.with_id(id)) closers_.push_back(token->text);
  }
}

void ChatFormat::warn_if_prompt_differs(const ChatTemplate::Rendered& chat) const {
  const std::string_view prompt = std::string_view(chat.text).substr(0, chat.replies[0].begin);
  const jinja::Value question = jinja::Value::dict({{"role", "user"}, {"content", "First question"}});
  if (!prompt.ends_with(' ') || template_.text_of({&question, 1}, true) != prompt) return;
  const std::vector<int32_t> alone = ids_of(prompt, Specials::tokens);
  if (std::ranges::mismatch(alone, ids_of(chat.text, Specials::tokens)).in1 == alone.end()) return;
  log::warning(
      "the chat template's prompt for a reply ends in a space, which joins the reply's first token in training and "
      "stands alone when the model is asked. Its replies will begin badly: leave that space out of the prompt.");
}

ChatFormat::Marked ChatFormat::mark(Turns turns) const {
  ChatTemplate::Rendered chat = template_.render(turns);
  if (chat.replies.empty()) throw jinja::Rejected("the chat has no assistant's turn");
  Marked marked{std::move(chat.text)};
  for (size_t index = 0; index < chat.replies.size(); ++index) {
    const auto [begin, content_end, scored] = chat.replies[index];
    const std::string_view before_next =
        std::string_view(marked.text)
            .substr(0, index + 1 < chat.replies.size() ? chat.replies[index + 1].begin : std::string::npos);
    size_t first = std::string::npos;
    size_t end = content_end;
    for (const std::string& closer : closers_) {
      const size_t found = before_next.find(closer, content_end);
      if (found < first) end = (first = found) + closer.size();
    }
    if (scored) marked.bounds.insert(marked.bounds.end(), {begin, end});
  }
  if (marked.bounds.empty()) throw jinja::Rejected("every reply has a weight of 0");
  marked.text.resize(marked.bounds.back());
  return marked;
}

std::vector<int32_t> ChatFormat::ids_of(std::string_view text, Specials how) const {
  std::vector<int32_t> ids;
  vocabulary_.encode_special(text, how, ids);
  return ids;
}

std::vector<jinja::Value> ChatFormat::cut(Turns turns, const Options& options, Specials how) const {
  const bool keeps_start = options.keep == Options::Keep::start;
  const auto is_system = [](const jinja::Value& turn) { return ChatTemplate::has_role(turn, "system"); };
  const size_t system = std::ranges::find_if_not(turns, is_system) - turns.begin();
  // A cut falls after a reply, or before a user's turn that follows one. The places are ordered from the least kept.
  std::vector<size_t> places;
  for (size_t place = 1; place < turns.size(); ++place) {
    if (ChatTemplate::has_role(turns[place - 1], "assistant") &&
        (keeps_start || ChatTemplate::has_role(turns[place], "user")))
      places.push_back(place);
  }
  if (!keeps_start) std::ranges::reverse(places);
  const auto kept_at = [&](size_t place) {
    std::vector<jinja::Value> kept(turns.begin(), turns.end());
    kept.erase(kept.begin() + static_cast<ptrdiff_t>(keeps_start ? place : system),
               keeps_start ? kept.end() : kept.begin() + static_cast<ptrdiff_t>(place));
    return kept;
  };
  const auto too_long = std::ranges::partition_point(places, [&](size_t place) {
    try {
      return std::ssize(ids_of(mark(kept_at(place)).text, how)) <= options.most_tokens;
    } catch (const jinja::Rejected&) {
      return false;
    }
  });
  return too_long == places.begin() ? std::vector<jinja::Value>() : kept_at(too_long[-1]);
}

ChatFormat::Encoded ChatFormat::encode(std::string_view record, const Options& options) const {
  const Specials how = options.special_tokens ? Specials::tokens : Specials::guarded;
  const jinja::Value list = ChatTemplate::turns_of(record);
  std::vector<jinja::Value> turns(list.items().begin(), list.items().end());
  if (!options.special_tokens) {
    for (jinja::Value& turn : turns) turn = with_guarded_content(turn, vocabulary_.added_tokens());
  }
  Marked marked = mark(turns);
  Encoded encoded{ids_of(marked.text, how)};
  if (const int64_t whole = std::ssize(encoded.ids); whole > options.most_tokens) {
    if (options.keep == Options::Keep::all) return encoded;
    turns = cut(turns, options, how);
    if (turns.empty()) return encoded;
    marked = mark(turns);
    encoded.ids = ids_of(marked.text, how);
    encoded.lost = whole - std::ssize(encoded.ids);
  }
  // A token that reaches from a heading into a reply is the first that the text before the reply does not have.
  const auto tokens_before = [&](size_t bound) {
    if (bound == marked.text.size()) return std::ssize(encoded.ids);
    const std::vector<int32_t> start = ids_of(std::string_view(marked.text).substr(0, bound), how);
    return std::ranges::mismatch(start, encoded.ids).in1 - start.begin();
  };
  encoded.scored.resize(encoded.ids.size());
  for (size_t index = 0; index < marked.bounds.size(); index += 2) {
    const int64_t end = tokens_before(marked.bounds[index + 1]);
    for (int64_t place = tokens_before(marked.bounds[index]); place < end; ++place) encoded.scored[place] = true;
  }
  return encoded;
}

void ChatFormat::encode_prompt(std::string_view record, std::vector<int32_t>& ids) const {
  vocabulary_.encode_special(template_.text_of(ChatTemplate::turns_of(record).items(), true), Specials::tokens, ids);
}

std::vector<std::string> ChatFormat::parts_of(std::string_view record) const {
  const Marked marked = mark(ChatTemplate::turns_of(record).items());
  std::vector<std::string> parts;
  size_t start = 0;
  for (const size_t bound : marked.bounds) {
    parts.push_back(marked.text.substr(start, bound - start));
    start = bound;
  }
  return parts;
}

}  // namespace flowtrain
