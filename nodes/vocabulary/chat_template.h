#pragma once

// A chat template turns a list of turns into the text that a model reads. This finds the assistant's turns in that
// text.

#include <span>
#include <string>
#include <vector>

#include "nodes/vocabulary/conventions.h"
#include "nodes/vocabulary/jinja/template.h"

namespace flowtrain {

/// ChatML, with each turn ended by `turn_end`, which is an expression of Jinja.
std::string chatml_template(std::string_view turn_end = "'<|im_end|>'");

/// Thread-safe. Its functions throw jinja::Rejected for a chat that the template does not take, and UsageError for a
/// template that flowtrain cannot follow.
class ChatTemplate {
 public:
  using Turns = std::span<const jinja::Value>;
  /// Where an assistant's turn lies in the text.
  struct Reply {
    size_t begin = 0;        ///< After the turn's heading.
    size_t content_end = 0;  ///< `begin` if the template has rewritten the content.
    bool scored = true;      ///< False for a turn whose `weight` is 0.
  };
  struct Rendered {
    std::string text;
    std::vector<Reply> replies;
  };

  explicit ChatTemplate(const ChatSettings& settings);

  /// The turns of a chat's record, as a list.
  static jinja::Value turns_of(std::string_view record);
  static bool has_role(const jinja::Value& turn, std::string_view role);

  Rendered render(Turns turns) const;
  /// The text alone. `for_reply` adds the heading of an assistant's turn.
  std::string text_of(Turns turns, bool for_reply) const;

 private:
  jinja::Template template_;
  std::vector<std::pair<std::string, jinja::Value>> variables_;
};

}  // namespace flowtrain
