#pragma once

// A chat format turns chats into a model's tokens, and says which of those are the assistant's.

#include <string>
#include <vector>

#include "nodes/vocabulary/chat_template.h"
#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// Thread-safe. It takes the records of corpus/chat.h, and throws as ChatTemplate does.
class ChatFormat {
 public:
  struct Options {
    int64_t most_tokens = INT64_MAX;
    /// Which turns a longer chat keeps. The end of one keeps its system's turn too.
    enum class Keep : std::uint8_t { all, start, end } keep = Keep::all;
    bool special_tokens = true;  ///< Whether a special token that a turn spells is that token.
  };
  struct Encoded {
    std::vector<int32_t> ids;  ///< It ends with the last reply's stop token.
    std::vector<bool> scored;  ///< For each id. Empty if the chat is too long, and no cut of it fits.
    int64_t lost = 0;          ///< How many tokens a cut took.
  };

  /// Takes ChatML if `settings` has no template. The vocabulary must outlive the format. Throws UsageError if no token
  /// ends an assistant's turn.
  ChatFormat(const Vocabulary& vocabulary, const ChatSettings& settings, std::vector<int32_t> stop_tokens);

  const std::string& source() const { return source_; }
  /// The model's stop tokens, and then the one that ends an assistant's turn if that is another.
  const std::vector<int32_t>& stop_tokens() const { return stop_tokens_; }

  Encoded encode(std::string_view record, const Options& options) const;
  /// Appends the tokens after which the model writes the next reply.
  void encode_prompt(std::string_view record, std::vector<int32_t>& ids) const;
  /// The chat's text in parts, which are in turn not scored and scored.
  std::vector<std::string> parts_of(std::string_view record) const;

 private:
  using Turns = ChatTemplate::Turns;
  /// A chat's text up to its last stop token, and the bounds of its scored parts, two for each.
  struct Marked {
    std::string text;
    std::vector<size_t> bounds;
  };

  void find_closers();
  /// Warns if a model would be asked with other tokens than it trains on. `chat` is one question and its answer.
  void warn_if_prompt_differs(const ChatTemplate::Rendered& chat) const;
  Marked mark(Turns turns) const;
  /// The longest cut that fits, or no turns.
  std::vector<jinja::Value> cut(Turns turns, const Options& options, Specials how) const;
  std::vector<int32_t> ids_of(std::string_view text, Specials how) const;

  const Vocabulary& vocabulary_;
  std::string source_;
  ChatTemplate template_;
  std::vector<int32_t> stop_tokens_;
  std::vector<std::string> closers_;  ///< The spellings of the tokens that can end an assistant's turn.
};

}  // namespace flowtrain
