#include "nodes/corpus/convert/table_columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "nodes/common/text/json_string.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/chat.h"
#include "nodes/corpus/convert/row_tag.h"
#include "nodes/corpus/convert/table_looks.h"
#include "nodes/corpus/parse/field_template.h"
#include "nodes/corpus/riders.h"

namespace flowtrain::convert {
namespace {

/// Whether pandas gives its index this name, when it saves a table or reads one back.
bool names_an_index(std::string_view name) {
  return name.empty() || name.starts_with("Unnamed: 0") || name == "__index_level_0__";
}

/// Returns the column that a key gives by its number, from 1, or 0 if the key is a name.
size_t column_number(std::string_view key) {
  return key.starts_with('\t')                                           ? number_in_key(key)
         : key.find_first_not_of("0123456789") == std::string_view::npos ? number_in_key('\t' + std::string(key))
                                                                         : 0;
}

std::string spelled(const std::string& key) { return key.starts_with('\t') ? key.substr(1) : list_names({key}); }

}  // namespace

TableColumns::TableColumns(const Shard& shard, char delimiter) : shard_(shard), is_ragged_(delimiter == '\t') {
  const Dataset& dataset = shard.dataset;
  if (dataset.keys.empty() && dataset.column_count > 0) {
    needed_ = dataset.column_count;
    allowed_ = dataset.may_have_prompt ? 2 : needed_;
  }
  add_fields();
  add_riders();
}

TableColumns::TableColumns(const Shard& shard, const std::vector<std::string>& header) : shard_(shard) {
  for (const std::string& cell : header) names_.push_back(repair_utf8(std::string(ascii_trimmed(cell))));
  allowed_ = usual_ = names_.size();
  while (usual_ > 0 && names_[usual_ - 1].empty()) --usual_;
  shard.dataset.keys.empty() ? add_default_fields() : add_fields();
  add_riders();
  if (!std::ranges::all_of(shard.dataset.keys, column_number) || !looks_like_record(names_)) return;
  shard.note(
      log::Level::warning, "no header",
      fmt::format("the first row of {} looks like a record ({}), but is read as a header. If the table has none, "
                  "set {}.header = false.",
                  shard.name, list_names(names_), shard.dataset.key()));
}

void TableColumns::fit_to(const std::vector<std::string>& first_row) {
  const Dataset& dataset = shard_.dataset;
  if (looks_like_header(first_row))
    shard_.note(log::Level::warning, "header", header_warning(dataset, shard_.name, first_row));
  if (is_ragged_) return;
  size_t filled = first_row.size();
  while (filled > 0 && ascii_trimmed(first_row[filled - 1]).empty()) --filled;
  if (first_row.size() < needed_ || filled > allowed_) {
    shard_.refuse(fmt::format(
        "has {}, and the job reads {}. Its first row is {}.\n  Choose columns with {}.fields, as [1, 2], or set "
        "`delimiter`.",
        counted(first_row.size(), "column"), (dataset.keys.empty() ? "" : "column ") + std::to_string(needed_),
        list_names(first_row), dataset.key()));
  }
  allowed_ = std::min(allowed_, first_row.size());
  if (dataset.keys.empty()) needed_ = allowed_;
  usual_ = std::max(filled, needed_);
  openings_.clear();
}

void TableColumns::judge_wide_row(uint64_t row, uint64_t line) const {
  constexpr uint64_t most_title_rows = 10;
  if (names_.empty() || usual_ != 1 || row >= most_title_rows || !shard_.dataset.keys.empty() || find("text")) return;
  shard_.refuse(
      fmt::format("has one column in its first row, {}, but several on line {}.\n  Remove any title above the header. "
                  "If each line is one text, set format = \"text\".",
                  list_names({names_[0]}), line));
}

const std::vector<std::string>& TableColumns::openings(size_t column) {
  while (openings_.size() <= column) {
    const size_t index = openings_.size();
    std::set<std::string> keys;
    for (auto [entry, end] = fields_.equal_range(index); entry != end; ++entry) keys.insert(entry->second);
    if (names_.empty() && shard_.dataset.keys.empty() && index < allowed_) keys.insert(numbered_key(index + 1));
    if (keys.empty() && shard_.dataset.all_ride && names_.empty()) keys.insert(std::to_string(index + 1));
    for (auto [entry, end] = riders_.equal_range(index); entry != end; ++entry) keys.insert(entry->second);
    std::vector<std::string>& texts = openings_.emplace_back();
    for (const std::string& key : keys) {
      append_json_string(texts.emplace_back(), key);
      texts.back() += ":\"";
    }
  }
  return openings_[column];
}

/// A name as it is spelled comes first, then a name in another case, and then a number.
std::optional<size_t> TableColumns::find(const std::string& key) const {
  for (const bool exact : {true, false}) {
    const auto matches = [&](const std::string& name) {
      return exact ? name == key : ascii_lowercase(name) == ascii_lowercase(key);
    };
    const auto found = std::ranges::find_if(names_, matches);
    if (found == names_.end()) continue;
    if (std::any_of(found + 1, names_.end(), matches))
      refuse("has several columns named " + spelled(key), "Give the one to read by its number, from 1.");
    return found - names_.begin();
  }
  const size_t number = column_number(key);
  if (number == 0 || (!names_.empty() && number > names_.size())) return std::nullopt;
  return number - 1;
}

void TableColumns::add_fields() {
  const std::string table = shard_.dataset.key();
  for (const std::string& key : keys_read_by(shard_.dataset.keys)) {
    const std::optional<size_t> column = find(key);
    if (!column && names_.empty()) {
      shard_.refuse(
          fmt::format("is read without a header, so no column is named {}.\n  Set {}.header = true, or give "
                      "its number.",
                      spelled(key), table));
    }
    if (!column) {
      refuse("has no column " + spelled(key),
             fmt::format("Name one of them in {}.fields.{} The header must be the first row, and `delimiter` says what "
                         "divides it.",
                         table, did_you_mean(key, names_, "\"")));
    }
    fields_.emplace(*column, key);
    needed_ = std::max(needed_, *column + 1);
  }
}

void TableColumns::add_default_fields() {
  const Dataset& dataset = shard_.dataset;
  const bool takes_one = dataset.column_count != 2;
  const bool takes_two = dataset.column_count != 1 || dataset.may_have_prompt;
  std::vector<size_t> chosen;
  const auto choose = [&](const std::vector<std::string>& keys) {
    if (!chosen.empty() || !std::ranges::all_of(keys, [&](const std::string& key) { return find(key).has_value(); }))
      return;
    for (const std::string& key : keys) chosen.push_back(*find(key));
  };
  if (takes_one) choose({"text"});
  if (takes_two) choose({"source", "target"});
  if (takes_two) choose({"prompt", "completion"});
  if (chosen.empty()) {
    for (size_t column = 0; column < usual_; ++column) {
      if (!names_an_index(names_[column]) || (names_[column].empty() && !chosen.empty())) chosen.push_back(column);
    }
    // To a language model, two other columns are more often a text and its label than a prompt and its completion.
    const bool fits = chosen.size() == 1 ? takes_one && !names_a_chat(names_[chosen[0]])
                                         : chosen.size() == 2 && dataset.column_count != 1;
    if (!fits) {
      refuse(
          fmt::format("does not show which {} to read", takes_one ? "columns" : "two columns"),
          fmt::format("Name them in {}.fields. If these are no names, set `header = false` or `delimiter`, or remove "
                      "the rows above the header.",
                      dataset.key()));
    }
    allowed_ = usual_;
  }
  std::vector<std::string> taken;
  for (const size_t column : chosen) {
    taken.push_back(names_[column]);
    fields_.emplace(column, numbered_key(taken.size()));
    needed_ = std::max(needed_, column + 1);
  }
  shard_.take_by_default(taken, "column");
}

void TableColumns::add_riders() {
  const Dataset& dataset = shard_.dataset;
  for (const std::string& key : dataset.riders) {
    if (const std::optional<size_t> column = find(key)) {
      riders_.emplace(*column, key);
      continue;
    }
    shard_.note(log::Level::warning, "riders",
                fmt::format("{} has no column {}. {}", shard_.name, spelled(key),
                            names_.empty() ? "Without `header = true`, its columns go by their numbers."
                                           : "Its columns are " + list_names(names_) + "."));
  }
  if (!dataset.all_ride) return;
  std::set<std::string_view> seen;
  bool in_index = true;
  for (size_t column = 0; column < usual_; ++column) {
    const std::string& name = names_[column];
    in_index = in_index && names_an_index(name);
    const bool has_own_name = !name.empty() && seen.insert(name).second;
    if (in_index || fields_.contains(column) || riders_.contains(column)) continue;
    riders_.emplace(column, has_own_name ? name : std::to_string(column + 1));
  }
}

void TableColumns::refuse(const std::string& cause, const std::string& way_out) const {
  shard_.refuse(fmt::format("{}. Its {} {}.\n  {}", cause, names_.size() == 1 ? "only column is" : "columns are",
                            list_names(names_), way_out));
}

}  // namespace flowtrain::convert
