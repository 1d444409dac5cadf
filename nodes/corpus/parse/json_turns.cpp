#include "nodes/corpus/parse/json_turns.h"

#include <algorithm>
#include <array>

#include "nodes/common/json.h"
#include "nodes/common/text/utf8.h"
#include "nodes/corpus/chat.h"

namespace flowtrain {
namespace {

/// The name that templates have for a role. Empty for one that is not known.
std::string_view usual_role(std::string role) {
  using Names = std::pair<std::string_view, std::string_view>;
  static constexpr auto roles = std::to_array<Names>({{"user", "user"},
                                                      {"assistant", "assistant"},
                                                      {"system", "system"},
                                                      {"tool", "tool"},
                                                      {"human", "user"},
                                                      {"gpt", "assistant"},
                                                      {"chatgpt", "assistant"},
                                                      {"bot", "assistant"},
                                                      {"model", "assistant"},
                                                      {"developer", "system"},
                                                      {"ipython", "tool"},
                                                      {"observation", "tool"}});
  for (char& letter : role) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 32) : letter;
  const auto* const found = std::ranges::find(roles, role, &Names::first);
  return found == roles.end() ? "" : found->second;
}

/// The text of a string, or of a list of parts that are all text.
std::optional<std::string> text_of_content(simdjson::dom::element content) {
  std::string_view text;
  if (content.get(text) == simdjson::SUCCESS) return std::string(text);
  simdjson::dom::array parts;
  if (content.get(parts) != simdjson::SUCCESS) return std::nullopt;
  std::string joined;
  for (const simdjson::dom::element part : parts) {
    if (part["text"].get(text) != simdjson::SUCCESS) return std::nullopt;
    joined += text;
  }
  return joined;
}

}  // namespace

void ChatBuilder::clear() {
  record_ = chat_mark;
  turns_ = useful_bytes_ = 0;
}

std::optional<Drop> ChatBuilder::add(simdjson::dom::array turns) {
  for (const simdjson::dom::element element : turns) {
    simdjson::dom::object turn;
    if (element.get(turn) != simdjson::SUCCESS) return Drop::missing_field;
    if (turns_ == ChatDrop::most_turns) return ChatDrop::too_many_turns;
    if (const std::optional<Drop> fault = add_turn(turn)) return fault;
  }
  return std::nullopt;
}

void ChatBuilder::add_system(std::string_view content) {
  if (is_blank(content)) return;
  record_.append(turns_++ == 0 ? "[" : ",")
      .append(R"({"role":"system","content":)")
      .append(nlohmann::json(content).dump()) += '}';
}

std::optional<Drop> ChatBuilder::add_turn(simdjson::dom::object turn) {
  std::string_view role;
  std::optional<std::string> content;
  std::string others;
  bool calls_tools = false;
  for (const auto [key, value] : turn) {
    if (key == "role" || key == "from") {
      if (value.get(role) != simdjson::SUCCESS) role = {};
    } else if (value.is_null()) {
      continue;  // A table that was saved as JSON has each column in each turn.
    } else if (key == "content" || key == "value") {
      content = text_of_content(value);
      if (!content) return Drop::missing_field;
    } else {
      calls_tools = calls_tools || key == "tool_calls";
      others += "," + nlohmann::json(key).dump() + ":" + simdjson::minify(value);
    }
  }
  if (role.empty() || (!content && !calls_tools)) return Drop::missing_field;
  role = usual_role(std::string(role));
  if (role.empty()) return ChatDrop::unknown_role;
  const bool replies = role == "assistant";
  if (replies && !calls_tools && !options_.keeps_empty && is_blank(content.value_or(""))) return Drop::empty;
  record_.append(turns_++ == 0 ? "[" : ",").append(R"({"role":")").append(role).append(R"(","content":)");
  record_.append(nlohmann::json(std::move(content).value_or("")).dump()).append(others).append("}");
  if (replies || options_.is_prompt) useful_bytes_ = record_.size();
  return std::nullopt;
}

std::optional<Drop> ChatBuilder::finish(std::string_view& record) {
  if (useful_bytes_ == 0) return options_.is_prompt ? Drop::empty : ChatDrop::no_assistant_turn;
  if (!options_.keeps_whole) record_.resize(useful_bytes_);
  record = record_ += ']';
  return std::nullopt;
}

}  // namespace flowtrain
