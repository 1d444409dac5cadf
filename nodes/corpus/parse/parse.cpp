#include "nodes/corpus/parse/parse.h"

#include <fmt/core.h>

#include <stdexcept>

#include "nodes/common/log.h"
#include "nodes/common/text/json_string.h"
#include "nodes/common/text/utf8.h"
#include "nodes/corpus/chat.h"
#include "nodes/corpus/convert/converter.h"
#include "nodes/corpus/convert/row_tag.h"
#include "nodes/corpus/convert/table_looks.h"
#include "nodes/corpus/hash_set.h"
#include "nodes/corpus/parse/json_fields.h"
#include "nodes/corpus/riders.h"

namespace flowtrain {
namespace {

const Drop repeated_header{"repeated_header", "Check that the first row is a header, or set header = false."};

std::string_view cause_of(Drop reason, const Dataset& dataset) {
  if (const std::optional<std::string_view> cause = cause_in_any_format(reason)) return *cause;
  const Dataset::Format format = dataset.format;
  if (reason == repeated_header) return "repeats the header";
  if (reason == Drop::bad_json) return "is not one JSON object";
  if (format == Dataset::Format::parlai) {
    return reason == Drop::extra_field ? "has a column with no key, or a repeated one" : "lacks `text:` or `labels:`";
  }
  if (reason == Drop::extra_field) return "has too many columns";
  if (dataset.container == Dataset::Container::tmx) return "lacks one of the languages";
  const bool has_columns = format != Dataset::Format::jsonl || dataset.container == Dataset::Container::table;
  return has_columns ? "has too few columns" : "has no string under a key of `fields`";
}

/// Whether a JSON value could hold all of a file's rows: a list of objects or lists, or a column as pandas saves one.
bool may_hold_rows(std::string_view value) {
  const std::string_view inside = ascii_trimmed(value.substr(std::min<size_t>(1, value.size())));
  return value.starts_with('[') ? inside.starts_with('{') || inside.starts_with('[') : inside.starts_with("\"0\"");
}

/// Returns sentences that list the keys of a row of JSON which lacks a field. It has none for other rows.
std::string describe_keys(const Dataset& dataset, const Lines& lines, size_t row, const Fault& fault) {
  const Lines::Run& run = lines.sides[0];
  if (fault.reason != Drop::missing_field || dataset.format != Dataset::Format::jsonl ||
      run.rows_at(row) == Chunk::Rows::tagged)
    return {};
  constexpr size_t most_keys = 1000;
  std::vector<std::string> keys;
  bool holds_rows = false;
  for_each_member(run.line(row), [&](std::string_view key, std::string_view value) {
    if (keys.size() < most_keys) keys.emplace_back(key);
    holds_rows = holds_rows || (keys.size() == 1 && key == "0") || (may_hold_rows(value) && !names_a_chat(key));
  });
  if (keys.empty()) return {};
  return fmt::format(" Its keys are {}.{}", convert::list_names(keys),
                     holds_rows && run.begins_shard(row)
                         ? " If this one object holds all the rows, save them as an array, as `jq .KEY` or pandas' "
                           "orient=\"records\" does."
                         : "");
}

/// Warns of a header or of quoting in the lines of a plain TSV that begin a shard.
void judge_first_rows(const Dataset& dataset, const Lines& lines) {
  const Lines::Run& run = lines.sides[0];
  const auto warn = [&](const std::string& kind, const std::string& message) {
    if (dataset.sides[0].cache->is_news(kind, message)) log::warning(dataset.key() + ": " + message);
  };
  for (const Lines::Run::Origin& origin : run.origins) {
    if (origin.line > 0 || origin.row >= lines.count || &run.origin_of(origin.row) != &origin) continue;
    const Chunk::Part& part = run.chunk->parts[origin.part];
    const size_t start = run.bounds[origin.row];
    if (!dataset.table.quoted && convert::looks_quoted(run.chunk->text.substr(start, part.end - start)))
      warn("quoted", convert::quoting_warning(dataset, part.name));
    std::vector<std::string> cells;
    for_each_part(without_crs(run.line(origin.row)).substr(0, convert::Converter::head_bytes), '\t',
                  [&](std::string_view cell) { cells.emplace_back(cell); });
    if (convert::looks_like_header(cells)) warn("header", convert::header_warning(dataset, part.name, cells));
  }
}

/// Warns of a shard that begins like JSON, where only its name has made it plain text.
void judge_first_texts(const Dataset& dataset, const Lines& lines) {
  const Lines::Run& run = lines.sides[0];
  for (const Lines::Run::Origin& origin : run.origins) {
    if (origin.line > 0 || origin.row >= lines.count || &run.origin_of(origin.row) != &origin) continue;
    const std::string_view line = without_crs(run.line(origin.row));
    const bool is_object = line.starts_with("{\"") && line.ends_with('}');
    if (!(is_object || line == "[" || line.starts_with("[{\"")) || !dataset.sides[0].cache->is_news("json", ""))
      continue;
    log::warning(fmt::format(
        R"({}: {} begins like JSON, but is read as plain text. Set format = "{}", or "text" if that is meant.)",
        dataset.key(), run.chunk->parts[origin.part].name, is_object ? "jsonl" : "json"));
  }
}

class Parser {
 public:
  Parser(const Dataset& dataset, Lines& lines)
      : dataset_(dataset),
        lines_(lines),
        tagged_(dataset.container == Dataset::Container::table || dataset.container == Dataset::Container::tmx) {
    if (dataset.format == Dataset::Format::tsv && lines.count > 0) judge_first_rows(dataset, lines);
    if (dataset.sides[0].named_format == "text" && lines.count > 0) judge_first_texts(dataset, lines);
    if (dataset.format == Dataset::Format::jsonl) json_.emplace(dataset.keys, JsonFields::Options::of(dataset));
    // Checking it whole is many times faster than line by line. simdjson checks for itself.
    all_utf8_ = json_ || std::ranges::all_of(lines.sides, [](const Lines::Run& run) { return is_utf8(run.text()); });
  }

  RecordBlock parse() && {
    block_ = {.epoch = lines_.epoch, .ends_epoch = lines_.ends_epoch, .permits = lines_.permits()};
    block_.keeps_rejects = dataset_.keeps_rejects;
    block_.account = {.read = lines_.count, .whole = lines_.ends_epoch, .share = lines_.share};
    size_t bytes = 0;
    for (const Lines::Run& run : lines_.sides) bytes += run.text().size();
    block_.text.reserve(bytes - lines_.count);
    block_.ends.reserve(lines_.count);
    block_.numbers.reserve(lines_.count);
    for (size_t row = 0; row < lines_.count; ++row) {
      std::optional<Fault> fault = find_fields(row);
      if (!fault) fault = check_fields();
      if (!fault && dataset_.has_riders()) fault = find_riders();
      if (fault) {
        drop_line(dataset_, lines_, row, *fault, block_);
      } else {
        keep(row);
      }
    }
    block_.trim();
    return std::move(block_);
  }

 private:
  std::optional<Fault> find_fields(size_t row) {
    fields_.clear();
    if (dataset_.format == Dataset::Format::text) {
      for (const Lines::Run& run : lines_.sides) fields_.push_back(without_crs(run.line(row)));
      return std::nullopt;
    }
    std::string_view line = without_crs(lines_.sides[0].line(row));
    if (const std::optional<Fault> fault = tagged_ ? fault_of(convert::RowTag::take_from(line)) : std::nullopt)
      return fault;
    line_ = line;
    if ((json_ || !dataset_.keep_empty) && std::ranges::all_of(line, is_ascii_space)) return Fault{Drop::empty};
    if (!json_) return split_columns(line);
    const std::optional<Drop> reason = json_->read(line, fields_);
    return reason ? std::optional(Fault{*reason}) : std::nullopt;
  }

  static std::optional<Fault> fault_of(const convert::RowTag& tag) {
    using Flaw = convert::RowTag::Flaw;
    if (tag.flaw == Flaw::none) return std::nullopt;
    if (tag.flaw == Flaw::blank) return Fault{.reason = Drop::empty, .is_harmless = true};
    if (tag.flaw == Flaw::header) return Fault{.reason = repeated_header, .is_harmless = true};
    return Fault{tag.flaw == Flaw::too_few ? Drop::missing_field : Drop::extra_field};
  }

  std::optional<Fault> split_columns(std::string_view line) {
    std::vector<std::string_view>& columns = dataset_.columns.empty() ? fields_ : columns_;
    columns.clear();
    for_each_part(line, '\t', [&](std::string_view column) { columns.emplace_back(column.data(), column.size()); });
    if (dataset_.columns.empty()) {
      if (dataset_.column_count == 0 || fields_.size() == dataset_.column_count) return std::nullopt;
      if (dataset_.may_have_prompt && fields_.size() == 2) return std::nullopt;
      return Fault{fields_.size() < dataset_.column_count ? Drop::missing_field : Drop::extra_field};
    }
    for (const size_t column : dataset_.columns) {
      if (column >= columns_.size()) return Fault{Drop::missing_field};
      fields_.push_back(columns_[column]);
    }
    return std::nullopt;
  }

  std::optional<Fault> check_fields() const {
    for (size_t field = 0; field < fields_.size(); ++field) {
      const size_t side = std::min(field, lines_.sides.size() - 1);
      if (!all_utf8_ && !is_utf8(fields_[field])) return Fault{Drop::bad_utf8, side};
      const bool may_be_empty = dataset_.keep_empty || field + dataset_.references >= fields_.size();
      if (!may_be_empty && has_no_text(fields_[field])) return Fault{Drop::empty, side};
    }
    if (dataset_.accepts_chat && is_chat(fields_[0]) && !dataset_.accepts_chat(fields_[0]))
      return Fault{ChatDrop::template_rejected};
    return std::nullopt;
  }

  std::optional<Fault> find_riders() {
    if (dataset_.format == Dataset::Format::text) return std::nullopt;
    riders_ = "{";
    json_ ? add_members(line_) : add_columns(line_);
    riders_ += '}';
    if (!is_utf8(riders_)) return Fault{Drop::bad_utf8};
    if (json_ && !json_->make_standard(riders_) && dataset_.keeps_riders) return Fault{Drop::bad_json};
    return std::nullopt;
  }

  void add_members(std::string_view line) {
    const auto add = [&](std::string_view key, std::string_view value) {
      append_json_key(riders_, key);
      riders_ += value;
    };
    if (dataset_.all_ride) {
      for_each_member(line, [&](std::string_view key, std::string_view value) {
        if (tagged_ && convert::number_in_key(key) > 0) return;
        if (std::ranges::find(dataset_.keys, key) == dataset_.keys.end()) add(key, value);
      });
      return;
    }
    for (const std::string& key : dataset_.riders) {
      if (const std::optional<std::string_view> value = find_member(line, key)) add(key, *value);
    }
  }

  void add_columns(std::string_view line) {
    size_t column = 0;
    for_each_part(line, '\t', [&](std::string_view text) {
      const bool own = dataset_.columns.empty() || std::ranges::count(dataset_.columns, column) > 0;
      const std::string key = std::to_string(++column);
      if ((!dataset_.all_ride || own) && std::ranges::count(dataset_.riders, key) == 0) return;
      append_json_key(riders_, key);
      append_json_string(riders_, text);
    });
  }

  void keep(size_t row) {
    // The JSON parser has its own copy, and a huge line must not be there three times.
    if (json_ && row + 1 == lines_.count) lines_.sides.clear();
    block_.text += fields_[0];
    for (size_t field = 1; field < fields_.size(); ++field) (block_.text += field_separator) += fields_[field];
    if (riders_.size() > 2) (block_.text += rider_separator) += riders_;
    block_.end_record(lines_.first_record + row);
  }

  const Dataset& dataset_;
  Lines& lines_;
  bool tagged_;            ///< Each line ends with a RowTag.
  std::string_view line_;  ///< The line of the fields that were found last, without its end and its tag.
  std::optional<JsonFields> json_;
  bool all_utf8_ = false;
  std::vector<std::string_view> columns_;
  std::vector<std::string_view> fields_;
  std::string riders_;
  RecordBlock block_;
};

}  // namespace

std::string_view without_crs(std::string_view line) {
  // Text that was converted to CRLF twice has two.
  while (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

bool has_no_text(std::string_view text) {
  if (text.empty()) return true;
  const bool plainly_text = is_ascii(text[0]) && text[0] > ' ';  // That settles most.
  return !plainly_text && is_blank(text);
}

std::optional<std::string_view> cause_in_any_format(const Drop& reason) {
  if (reason == Drop::bad_utf8) return "is not valid UTF-8";
  if (reason == Drop::empty) return "has a field with no text";
  if (reason == ChatDrop::no_assistant_turn) return "is a chat with no assistant's turn";
  if (reason == ChatDrop::unknown_role) return "has a turn of an unknown role";
  if (reason == ChatDrop::too_many_turns) return "is a chat of over 1,000 turns";
  if (reason == ChatDrop::template_rejected) return "is a chat that the template rejects";
  return std::nullopt;
}

void refuse_record(const Dataset& dataset, const std::string& place, std::string_view cause, const Drop& reason,
                   std::string_view more) {
  throw std::runtime_error(
      fmt::format("{}: {} {} ({}).{}\n  Mend it, or set on_bad_record = \"drop\" to count and skip such records.",
                  dataset.key(), place, cause, reason.name, more));
}

void drop_line(const Dataset& dataset, const Lines& lines, size_t row, const Fault& fault, RecordBlock& block) {
  const auto blank = [&](const Lines::Run& run) { return is_utf8(run.line(row)) && is_blank(run.line(row)); };
  const std::string_view reason = fault.reason.name;
  if (dataset.fail_on_bad_record && !fault.is_harmless && !std::ranges::all_of(lines.sides, blank)) {
    refuse_record(dataset, lines.sides[fault.side].place_of(row), cause_of(fault.reason, dataset), fault.reason,
                  describe_keys(dataset, lines, row, fault));
  }
  block.account.drop(fault.reason);
  if (dataset.keeps_rejects)
    block.add_reject({lines.first_record + row, fault.reason, lines.sides[fault.side].place_of(row), true});
  if (block.examples.size() == RecordBlock::most_examples) return;
  const std::string keys = describe_keys(dataset, lines, row, fault);
  block.examples.push_back(
      fmt::format("{} ({}){}{}", lines.sides[fault.side].place_of(row), reason, keys.empty() ? "" : ".", keys));
}

RecordBlock parse_lines(const Dataset& dataset, Lines lines) { return Parser(dataset, lines).parse(); }

uint64_t digest_of(const RecordBlock& block) {
  uint64_t sum = 0;
  for (size_t record = 0; record < block.size(); ++record)
    sum += TextHash::of(block[record], block.numbers[record]).low;
  return sum;
}

}  // namespace flowtrain
