#include "nodes/corpus/chat.h"

#include "nodes/common/json.h"
#include "nodes/corpus/blocks.h"

namespace flowtrain {

const Drop ChatDrop::no_assistant_turn{"no_assistant_turn",
                                       "A chat needs a turn of the role \"assistant\", or \"gpt\" in ShareGPT's form."};
const Drop ChatDrop::unknown_role{"unknown_role",
                                  "Rename the roles to \"system\", \"user\", \"assistant\" and \"tool\"."};
const Drop ChatDrop::too_many_turns{"too_many_turns", "Split the chats that have over 1,000 turns."};
const Drop ChatDrop::template_rejected{
    "template_rejected", "Change the chats to suit the model's template, or name another in vocab.chat_template."};

std::string chat_record(const std::vector<ChatTurn>& turns) {
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const ChatTurn& turn : turns) list.push_back({{"role", turn.role}, {"content", turn.content}});
  return std::string(chat_mark) + list.dump();
}

std::vector<ChatTurn> turns_of(std::string_view record) {
  std::vector<ChatTurn> turns;
  for (const auto& turn : nlohmann::ordered_json::parse(record.substr(chat_mark.size())))
    turns.push_back({turn.at("role"), turn.at("content")});
  return turns;
}

std::string with_last_turn_apart(std::string_view record) {
  auto list = nlohmann::ordered_json::parse(record.substr(chat_mark.size()));
  const std::string reply = list.back().at("content");
  list.erase(list.size() - 1);
  if (list.empty()) list.push_back({{"role", "user"}, {"content", ""}});
  return std::string(chat_mark) + list.dump() + field_separator + reply;
}

}  // namespace flowtrain
