#pragma once

// Lists of turns in JSON, in the forms that people have them, become a chat's record here.

#include <simdjson.h>

#include <optional>
#include <string>

#include "nodes/corpus/account.h"

namespace flowtrain {

/// Builds one chat after another. It takes turns of `role` and `content`, and ShareGPT's of `from` and `value`. A
/// turn's other keys, such as `tool_calls`, are kept for the template.
class ChatBuilder {
 public:
  struct Options {
    bool keeps_empty = false;  ///< An assistant's turn may be blank.
    bool is_prompt = false;    ///< The chat need have no assistant's turn, and keeps the turns after the last.
    bool keeps_whole = false;  ///< The chat keeps the turns after the last reply.
  };

  explicit ChatBuilder(const Options& options) : options_(options) {}

  void clear();
  /// Adds the turns of a list, or says why they make no chat.
  std::optional<Drop> add(simdjson::dom::array turns);
  /// Adds a system's turn, unless its content is blank.
  void add_system(std::string_view content);
  /// Gives the chat's record, valid until `clear`, or says why there is none.
  std::optional<Drop> finish(std::string_view& record);

 private:
  std::optional<Drop> add_turn(simdjson::dom::object turn);

  Options options_;
  std::string record_;
  size_t turns_ = 0;
  size_t useful_bytes_ = 0;  ///< Where the last turn to keep ends in `record_`.
};

}  // namespace flowtrain
