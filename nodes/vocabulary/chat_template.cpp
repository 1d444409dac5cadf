#include "nodes/vocabulary/chat_template.h"

#include "nodes/vocabulary/jinja/operators.h"

#include <fmt/format.h>

#include <algorithm>

#include "nodes/common/errors.h"
#include "nodes/corpus/chat.h"

namespace flowtrain {
namespace {

[[noreturn]] void refuse_template(const jinja::TemplateError& error) {
  throw UsageError(
      fmt::format("the chat template cannot be used: {}.\n  Name another in vocab.chat_template.", error.what()));
}

jinja::Template compile_template(const std::string& source) try {
  return jinja::Template(source);
} catch (const jinja::TemplateError& error) {
  refuse_template(error);
}

/// The turn's content, without the white space around it that many templates trim.
std::string_view trimmed_content(const jinja::Value& turn) {
  const jinja::Value* value = turn.find("content");
  std::string_view content = value != nullptr ? value->text() : "";
  content.remove_prefix(std::min(content.size(), content.find_first_not_of(" \t\r\n")));
  return content.substr(0, content.find_last_not_of(" \t\r\n") + 1);
}

/// The turns, with another value under one key of one of them.
std::vector<jinja::Value> with_other_value(std::span<const jinja::Value> turns, size_t index, std::string_view key,
                                           const jinja::Value& other) {
  std::vector<jinja::Value> changed(turns.begin(), turns.end());
  const jinja::Value& turn = turns[index];
  std::vector<jinja::Value> values(turn.values().begin(), turn.values().end());
  for (size_t place = 0; place < values.size(); ++place) {
    if (turn.items()[place].text() == key) values[place] = other;
  }
  changed[index] = jinja::Value::mapping({turn.items().begin(), turn.items().end()}, std::move(values));
  return changed;
}

}  // namespace

std::string chatml_template(std::string_view turn_end) {
  return "{% for message in messages %}{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + " +
         std::string(turn_end) +
         " + '\\n' }}{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";
}

ChatTemplate::ChatTemplate(const ChatSettings& settings)
    : template_(compile_template(settings.source)),
      variables_{{"bos_token", ""},
                 {"eos_token", "</s>"},
                 {"tools", jinja::Value::none()},
                 {"documents", jinja::Value::none()}} {
  for (const auto& [name, spelling] : settings.variables) variables_.emplace_back(name, spelling);
}

jinja::Value ChatTemplate::turns_of(std::string_view record) {
  try {
    return jinja::parse_json(record.substr(chat_mark.size()));
  } catch (const std::invalid_argument& error) {
    throw jinja::Rejected(error.what());
  }
}

bool ChatTemplate::has_role(const jinja::Value& turn, std::string_view role) {
  const jinja::Value* own = turn.find("role");
  return own != nullptr && own->text() == role;
}

std::string ChatTemplate::text_of(Turns turns, bool for_reply) const try {
  auto variables = variables_;
  variables.emplace_back("messages", jinja::Value::list({turns.begin(), turns.end()}));
  variables.emplace_back("add_generation_prompt", for_reply);
  return template_.render(jinja::Value::dict(std::move(variables)));
} catch (const jinja::TemplateError& error) {
  refuse_template(error);
}

ChatTemplate::Rendered ChatTemplate::render(Turns turns) const {
  Rendered rendered{text_of(turns, false)};
  const std::string& text = rendered.text;
  const auto ignores = [&](size_t index, std::string_view key, const jinja::Value& other) {
    try {
      return text_of(with_other_value(turns, index, key, other), false) == text;
    } catch (const jinja::Rejected&) {
      return false;
    }
  };
  size_t passed = 0;  // The end of the last content that was found.
  for (size_t index = 0; index < turns.size(); ++index) {
    const std::string_view content = trimmed_content(turns[index]);
    if (!has_role(turns[index], "assistant")) {
      // A template may move the system's turn to a later one.
      const size_t found = has_role(turns[index], "system") ? std::string::npos : text.find(content, passed);
      if (found != std::string::npos) passed = found + content.size();
      continue;
    }
    // A reply begins where the prompt for it ends. If that prompt is not how the text begins, the content shows where.
    const std::string prompt = index == 0 ? "" : text_of(turns.first(index), true);
    const size_t shared = std::ranges::mismatch(prompt, text).in1 - prompt.begin();
    const size_t earliest = rendered.replies.empty() ? 0 : rendered.replies.back().begin;
    const bool continues = shared == prompt.size() && shared > earliest;
    const size_t found = text.find(content, continues ? shared : std::max(shared, passed));
    if (found == std::string::npos && (!continues || ignores(index, "content", "?")))
      throw jinja::Rejected("the template leaves out an assistant's turn");
    if (const jinja::Value* calls = turns[index].find("tool_calls");
        calls != nullptr && jinja::is_true(*calls) && ignores(index, "tool_calls", jinja::Value::list({})))
      throw jinja::Rejected("the template leaves out a turn's tool_calls");
    const jinja::Value* weight = turns[index].find("weight");
    const size_t begin = continues ? shared : found;
    if (!rendered.replies.empty() && rendered.replies.back().content_end > begin)
      rendered.replies.back().content_end = earliest;
    passed = found == std::string::npos ? begin : found + content.size();
    rendered.replies.push_back({begin, passed, weight == nullptr || jinja::is_true(*weight)});
  }
  return rendered;
}

}  // namespace flowtrain
