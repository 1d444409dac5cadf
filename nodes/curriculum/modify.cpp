#include "nodes/curriculum/modify.h"

#include <algorithm>
#include <stdexcept>

#include "nodes/common/text/wording.h"
#include "nodes/corpus/chat.h"
#include "nodes/curriculum/modifiers/modifier.h"

namespace flowtrain {
namespace {

using modifiers::Group;
using modifiers::Record;

std::string need_of(const Modifier& modifier) {
  return std::string(modifier.traits().kind) + (modifier.traits().needed_fields == 2
                                                    ? " needs a target in a second field"
                                                    : " needs word alignments in a third field");
}

bool has_fields(std::string_view record, size_t fields) {
  for (size_t start = 0; fields > 1; --fields, ++start) {
    start = record.find(field_separator, start);
    if (start == std::string_view::npos) return false;
  }
  return true;
}

void require_fields(const Modifier& modifier, const Group& group) {
  const size_t needed = modifier.traits().needed_fields;
  if (needed == 1) return;
  for (const Record& record : group.records) {
    if (record.dropped || has_fields(record.text, needed)) continue;
    throw std::runtime_error(
        need_of(modifier) + ", and a record has " + counted(modifiers::Fields(record.text).count, "field") +
        ".\n  Give each dataset of the stage " +
        (needed == 2 ? "a source and a target" : "`alignment` files or a third column") + ", or remove the modifier.");
  }
}

}  // namespace

size_t group_of(const Modifiers& modifiers) {
  const auto joins = [](const auto& modifier) { return modifier->traits().joins_records; };
  return std::ranges::any_of(modifiers, joins) ? modifier_group : 1;
}

Modified modify(const Modifiers& modifiers, const Random& random, uint64_t first, RecordBlock block) {
  if (modifiers.empty()) return {.block = std::move(block)};

  RecordBlock input;
  input.text.swap(block.text);
  input.ends.swap(block.ends);
  input.numbers.swap(block.numbers);
  block.text.reserve(input.text.size() + input.text.size() / 8);
  block.ends.reserve(input.size() + input.size() / 8);
  block.numbers.reserve(block.ends.capacity());

  std::vector<uint32_t> dropped;
  Group group;
  for (size_t start = 0; start < input.size(); start += modifier_group) {
    group.clear();
    for (size_t index = start; index < std::min(start + modifier_group, input.size()); ++index) {
      if (is_chat(input[index]))
        throw std::runtime_error(
            "the modifiers change texts and pairs, and a record is a chat.\n  Remove them from each stage that has "
            "chats.");
      group.records.push_back({.text = input[index], .number = input.numbers[index], .key = first + index});
    }
    for (size_t index = 0; index < modifiers.size(); ++index) {
      require_fields(*modifiers[index], group);
      modifiers[index]->apply(group, random.fork(index));
    }
    for (const Record& record : group.records) {
      if (record.dropped) {
        dropped.push_back(static_cast<uint32_t>(block.size()));
      } else {
        block.add(record.text, record.number);
      }
    }
    if (block.text.size() > UINT32_MAX) {
      throw std::runtime_error("the modifiers make over 4 GiB of one block.\n  Ask for less noise or fewer tags.");
    }
  }
  block.trim();
  return {.block = std::move(block), .dropped = std::move(dropped)};
}

size_t fields_after(const Modifiers& modifiers, size_t fields) {
  for (const auto& modifier : modifiers) fields = std::min(fields, modifier->traits().most_fields);
  return fields;
}

std::string unmet_need(const Modifiers& modifiers, size_t fields) {
  const Modifier* remover = nullptr;
  for (const auto& modifier : modifiers) {
    const Modifier::Traits& traits = modifier->traits();
    if (fields < traits.needed_fields) {
      return need_of(*modifier) + ", and " +
             (remover != nullptr ? "the " + std::string(remover->traits().kind) + " modifier before it removes them"
                                 : "the records have " + counted(fields, "field"));
    }
    if (fields > traits.most_fields) {
      fields = traits.most_fields;
      remover = modifier.get();
    }
  }
  return {};
}

}  // namespace flowtrain
