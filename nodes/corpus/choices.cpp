#include "nodes/corpus/choices.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "graph/graph.h"
#include "nodes/common/errors.h"
#include "nodes/common/json.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/blocks.h"
#include "nodes/corpus/convert/converted_text.h"
#include "nodes/corpus/dataset.h"
#include "nodes/corpus/riders.h"

namespace flowtrain {
namespace {

struct BadQuestion : UsageError, graph::KeepsItsType {
  using UsageError::UsageError;
};

/// Reads one row's choices and answer.
class QuestionRow {
 public:
  QuestionRow(const Dataset& dataset, std::string_view record, uint64_t number)
      : dataset_(dataset), riders_(riders_of(record)), number_(number) {}

  std::vector<std::string> choices() const {
    const std::vector<std::string>& keys = dataset_.choice_keys.choices;
    std::vector<std::string> texts;
    if (keys.size() > 1) {
      for (const std::string& key : keys) texts.push_back(text_of_value(value_of(key, "choices")));
    } else {
      const std::string_view value = value_of(keys[0], "choices");
      const bool is_list = value.starts_with('[');
      for (const nlohmann::json& item : is_list ? nlohmann::json::parse(value, nullptr, false) : nlohmann::json()) {
        texts.push_back(item.is_string() ? item.get<std::string>() : item.is_number() ? item.dump() : "");
      }
    }
    if (texts.size() < 2)
      fail(fmt::format("has no list of two or more choices under {}", toml_string(keys[0])),
           "Set `choices` to the key of such a list, or to a list of keys that each hold one choice");
    if (std::ranges::count(texts, "") > 0) fail("has a choice that is empty or no text", "Mend it, or remove it");
    return texts;
  }

  /// The answer is an index from 0, as a number or as its digits, or else the text of the right choice.
  size_t answer(const std::vector<std::string>& choices) const {
    const std::string_view value = value_of(dataset_.choice_keys.answer, "answer");
    const std::string text = text_of_value(value);
    size_t index = 0;
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), index);
    if (failure != std::errc() || end != text.data() + text.size()) index = choices.size();
    // A table's cells are all text, so digits there are always an index.
    const bool is_cell = dataset_.format == Dataset::Format::tsv || dataset_.container == Dataset::Container::table;
    const size_t named = std::ranges::find(choices, text) - choices.begin();
    if (value.starts_with('"') && named < choices.size() && (!is_cell || index >= choices.size())) {
      if (index < choices.size() && index != named)
        fail(fmt::format("has the answer {}, which is one choice's index and another's text", value),
             "Give the index as a number, without quotes");
      index = named;
    }
    if (index >= choices.size())
      fail(fmt::format("has the answer {}, which is outside its {}", toml_string(text),
                       counted(choices.size(), "choice")),
           "An answer is the right choice's index, counted from 0, or its text");
    return index;
  }

 private:
  std::string_view value_of(const std::string& key, const char* setting) const {
    const std::optional<std::string_view> value = find_member(riders_, key);
    if (!value) fail("lacks " + toml_string(key), fmt::format("Check {}.{}", dataset_.key(), setting));
    return value.value();
  }

  [[noreturn]] void fail(const std::string& cause, const std::string& way_out) const {
    throw BadQuestion(fmt::format("{}: {} {}.\n  {}.", dataset_.key(),
                                  convert::place_of_record(dataset_, dataset_.sides[0], number_), cause, way_out));
  }

  const Dataset& dataset_;
  std::string_view riders_;
  uint64_t number_;
};

}  // namespace

Question::Question(std::string_view record) {
  for_each_part(record, field_separator, [&](std::string_view field) { choices.push_back(field); });
  context = choices.at(0);
  std::from_chars(choices.at(2).data(), choices[2].data() + choices[2].size(), answer);
  const std::string_view completion = choices[1];
  choices.erase(choices.begin(), choices.begin() + 3);
  gap = completion.substr(0, completion.size() - choices.at(answer).size());
}

RecordBlock make_questions(const Dataset& dataset, RecordBlock block) {
  const RecordBlock rows = take_records(block);
  for (size_t index = 0; index < rows.size(); ++index) {
    const QuestionRow row(dataset, rows[index], rows.numbers[index]);
    const std::vector<std::string> choices = row.choices();
    const size_t answer = row.answer(choices);
    // As in lm-eval, a space joins the two, and white space at the context's end is scored with the choice.
    const std::string_view text = Texts(rows[index])[0];
    const size_t end = text.find_last_not_of(" \t\n\r\f\v") + 1;
    std::string record = fmt::format("{1}{0}{2} {3}{0}{4}", field_separator, text.substr(0, end), text.substr(end),
                                     choices[answer], answer);
    for (const std::string& choice : choices) (record += field_separator) += choice;
    block.add(record, rows.numbers[index]);
  }
  return block;
}

}  // namespace flowtrain
