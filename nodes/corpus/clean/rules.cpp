#include "nodes/corpus/clean/rules.h"

#include <fmt/format.h>

#include <cstdlib>
#include <utility>

#include "nodes/common/json.h"
#include "nodes/corpus/chat.h"
#include "nodes/corpus/clean/filter.h"

namespace flowtrain {
namespace {

using JointEdit = std::function<Broken(std::span<std::string>)>;

/// Which of a record's two texts a cleaner is for.
std::array<bool, 2> read_sides(CleanerTable& table) {
  const size_t side = table.has("side") ? table.choice("side", {"both", "source", "target"}) : 0;
  if (side > 0 && table.field_count() == 1) table.fail("side", "these records have one field.\n  Remove it.");
  return {side != 2, side != 1};
}

std::string text_of_chat(std::string_view record) {
  std::string text;
  for (const ChatTurn& turn : turns_of(record)) text.append(text.empty() ? "" : "\n\n").append(turn.content);
  return text;
}

/// Whether what follows a record's target begins with a link, such as 0-1.
bool has_links(std::string_view rest) {
  const size_t dash = rest.find_first_not_of("0123456789", 1);
  return rest.starts_with(field_separator) && dash > 1 && dash < rest.size() && rest[dash] == '-';
}

/// Applies an edit to the records of one block.
class RecordEditor {
 public:
  RecordEditor(const JointEdit& edit, bool keeps_empty) : edit_(edit), keeps_empty_(keeps_empty) {}

  /// Appends the edited record to `out`, unless it breaks a rule.
  Broken edit(std::string_view record, std::string& out) {
    const Texts texts(record);
    const std::string_view rest = record.substr(texts[0].size() + (texts.size() > 1 ? texts[1].size() + 1 : 0));
    for (size_t side = 0; side < texts.size(); ++side) edited_[side] = texts[side];
    if (const Broken broken = is_chat(record) ? edit_chat() : edit_({edited_.data(), texts.size()})) return broken;
    for (size_t side = 0; side < texts.size(); ++side) {
      if (edited_[side] == texts[side]) continue;
      if (!keeps_empty_ && is_blank(edited_[side])) return "empty";
      if (has_links(rest) && count_words(edited_[side]) != count_words(texts[side])) return "alignment";
    }
    out += edited_[0];
    if (texts.size() > 1) (out += field_separator) += edited_[1];
    out += rest;
    return nullptr;
  }

 private:
  Broken edit_chat() {
    auto turns = nlohmann::ordered_json::parse(std::string_view(edited_[0]).substr(chat_mark.size()));
    for (auto& turn : turns) {
      auto& content = turn.at("content").get_ref<std::string&>();
      const bool was_blank = is_blank(content);
      if (const Broken broken = edit_({&content, 1})) return broken;
      if (!keeps_empty_ && !was_blank && is_blank(content)) return "empty";
    }
    edited_[0] = std::string(chat_mark) + turns.dump();
    return nullptr;
  }

  const JointEdit& edit_;
  bool keeps_empty_;
  std::array<std::string, 2> edited_;
};

}  // namespace

Cleaner::Function drop_by_text(CleanerTable& table, TextRule rule) {
  return [sides = read_sides(table), reason = table.reason(), rule = std::move(rule)](RecordBlock& block) {
    block.drop_if([&](size_t /*record*/, std::string_view record) -> std::optional<Drop> {
      const Texts texts(record);
      for (size_t side = 0; side < texts.size(); ++side) {
        if (!sides[side]) continue;
        const Broken broken = is_chat(texts[side]) ? rule(text_of_chat(texts[side]), side) : rule(texts[side], side);
        if (broken != nullptr) return reason.by(broken);
      }
      return std::nullopt;
    });
  };
}

Cleaner::Function drop_by_pair(const CleanerTable& table,
                               std::function<Broken(std::string_view, std::string_view)> rule) {
  return [reason = table.reason(), rule = std::move(rule)](RecordBlock& block) {
    block.drop_if([&](size_t /*record*/, std::string_view record) {
      const Texts texts(record);
      const Broken broken = texts.size() == 2 ? rule(texts[0], texts[1]) : nullptr;
      return broken != nullptr ? std::optional(reason.by(broken)) : std::nullopt;
    });
  };
}

Cleaner::Function edit_texts(CleanerTable& table, TextEdit edit) {
  return edit_together(table, [sides = read_sides(table), edit = std::move(edit)](std::span<std::string> texts) {
    Broken broken = nullptr;
    for (size_t side = 0; side < texts.size() && broken == nullptr; ++side) {
      if (sides[side]) broken = edit(texts[side]);
    }
    return broken;
  });
}

Cleaner::Function edit_together(const CleanerTable& table, JointEdit edit) {
  return [reason = table.reason(), keeps_empty = table.keeps_empty(), edit = std::move(edit)](RecordBlock& block) {
    const RecordBlock input = take_records(block);
    RecordEditor editor(edit, keeps_empty);
    for (size_t record = 0; record < input.size(); ++record) {
      if (const Broken broken = editor.edit(input[record], block.text)) {
        block.drop(reason.by(broken), input[record], input.numbers[record]);
      } else {
        end_cleaned_record(block, input.numbers[record]);
      }
    }
    block.trim();
  };
}

void end_cleaned_record(RecordBlock& block, uint64_t number) {
  if (block.text.size() > UINT32_MAX)
    throw std::runtime_error("it makes over 4 GiB of one block.\n  Keep its records shorter.");
  block.end_record(number);
}

Unit read_unit(CleanerTable& table, bool or_characters) {
  std::vector<std::string> units{"words", "spaced_words"};
  if (or_characters) units.emplace_back("characters");
  return static_cast<Unit>(table.choice("unit", units));
}

Regex read_pattern(CleanerTable& table) {
  if (!table.has("pattern")) table.fail("pattern", "this key is missing.\n  Give a regular expression.");
  const std::string pattern = table.text("pattern", "");
  if (pattern.empty()) table.fail("pattern", "it is empty.");
  if (pattern.find('\b') != std::string::npos)
    table.fail("pattern",
               "it has a backspace, which is what \\b means in double quotes.\n  Write it in single quotes.");
  const Regex::Options options{
      .literal = table.flag("literal", false), .ignore_case = table.flag("ignore_case", false), .timed = true};
  std::string cause;
  try {
    return {pattern, options};
  } catch (const std::invalid_argument& error) {
    cause = error.what();
  }
  table.fail("pattern", cause + ".\n  Mend the pattern, or set literal = true for plain text.");
  std::abort();  // GCC does not take a virtual function's word that it never returns.
}

Cleaner::Function naming_costly_pattern(const CleanerTable& table, Cleaner::Function clean) {
  return [name = table.name(), clean = std::move(clean)](RecordBlock& block) {
    try {
      clean(block);
    } catch (const Regex::TooCostly& error) {
      throw std::runtime_error(fmt::format(
          "{}: the pattern backtracks too much on a record ({}).\n  Rewrite it without one repeat inside another, or "
          "drop long records first with a `length` cleaner.",
          name, error.what()));
    }
  };
}

}  // namespace flowtrain
