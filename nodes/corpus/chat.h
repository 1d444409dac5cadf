#pragma once

// A chat travels as a record of one field: a mark, and then its turns as a JSON list of `role` and `content`.

#include <string>
#include <string_view>
#include <vector>

#include "nodes/corpus/account.h"

namespace flowtrain {

/// A code point that Unicode leaves for a program's own use.
inline constexpr std::string_view chat_mark = "\ufdd1";

inline bool is_chat(std::string_view record) {
  return record.starts_with(chat_mark) && record.substr(chat_mark.size()).starts_with("[{");
}

/// Whether a key has one of the names that lists of turns usually go by.
inline bool names_a_chat(std::string_view key) {
  return key == "messages" || key == "conversations" || key == "conversation";
}

/// The reasons to drop a chat.
struct ChatDrop {
  /// A longer chat is dropped, since finding its replies takes time by the square of its turns.
  static constexpr size_t most_turns = 1000;
  static const Drop no_assistant_turn, unknown_role, too_many_turns, template_rejected;
};

struct ChatTurn {
  std::string role;
  std::string content;
};

std::string chat_record(const std::vector<ChatTurn>& turns);
std::vector<ChatTurn> turns_of(std::string_view record);
/// Returns a record of two fields: the chat without its last turn, and that turn's content.
std::string with_last_turn_apart(std::string_view record);

}  // namespace flowtrain
