#include "nodes/corpus/columnar/parse_rows.h"

#include <fmt/core.h>

#include "nodes/corpus/chat.h"
#include "nodes/corpus/parse/json_fields.h"
#include "nodes/corpus/parse/parse.h"
#include "nodes/corpus/source/chunk.h"

namespace flowtrain {
namespace {

std::string_view cause_in_row(const Drop& reason) {
  if (reason == Drop::missing_field) return "has a null, or no text, in a column of `fields`";
  return cause_in_any_format(reason).value_or("makes no record");
}

/// Where the fields are plain texts, the cells become the block's text where they lie.
class RowParser {
 public:
  RowParser(const Dataset& dataset, TableRows& rows)
      : dataset_(dataset),
        rows_(rows),
        text_(rows.cells.text),
        width_(std::max<size_t>(rows.texts, 1) + (rows.has_riders ? 1 : 0)),
        all_utf8_(is_utf8(text_)) {
    if (rows.texts > 0) return;
    json_.emplace(dataset.keys, JsonFields::Options::of(dataset));
    block_.text.reserve(text_.size());
    text_.reserve(text_.size() + Bytes::spare);
  }

  RecordBlock parse() && {
    const columnar::Cells& cells = rows_.cells;
    block_.epoch = rows_.epoch;
    block_.ends_epoch = rows_.ends_epoch;
    block_.permits = rows_.permits;
    block_.keeps_rejects = dataset_.keeps_rejects;
    block_.account = {.read = cells.rows, .whole = rows_.ends_epoch, .share = rows_.share};
    block_.ends.reserve(cells.rows);
    block_.numbers.reserve(cells.rows);
    auto null = cells.nulls.begin();
    for (size_t row = 0; row < cells.rows; ++row) {
      const bool has_null = null != cells.nulls.end() && *null == row;
      null += has_null ? 1 : 0;
      if (const Drop* reason = find_fault(row, has_null)) {
        drop(row, *reason);
      } else if (json_) {
        keep_parsed(row);
      } else {
        keep_in_place(row);
      }
    }
    if (!json_) {
      text_.resize(kept_);
      block_.text = std::move(text_);
    }
    block_.trim();
    return std::move(block_);
  }

 private:
  size_t start_of(size_t row) const { return row == 0 ? 0 : rows_.cells.ends[row * width_ - 1]; }
  size_t end_of(size_t row, size_t cell) const { return rows_.cells.ends[row * width_ + cell]; }

  std::string_view cell_of(size_t row, size_t cell) const {
    const size_t start = cell == 0 ? start_of(row) : end_of(row, cell - 1) + 1;
    return {text_.data() + start, end_of(row, cell) - start};
  }

  /// Nothing stands between rows, so text that is valid as a whole may have a character that two rows share.
  bool is_valid(size_t row) const {
    const size_t start = start_of(row);
    const size_t end = end_of(row, width_ - 1);
    if (all_utf8_ && !continues_character(text_[start]) && !continues_character(text_[end])) return true;
    return is_utf8({text_.data() + start, end - start});
  }

  /// Fills in `fields_`, and returns null if they make a record.
  const Drop* find_fault(size_t row, bool has_null) {
    if (!is_valid(row)) return &Drop::bad_utf8;
    if (has_null) return &Drop::missing_field;
    if (json_) {
      json_fault_ = json_->read(cell_of(row, 0), fields_);
      if (json_fault_) return &*json_fault_;
    } else {
      fields_.resize(rows_.texts);
      for (size_t field = 0; field < fields_.size(); ++field) fields_[field] = cell_of(row, field);
    }
    for (size_t field = 0; !dataset_.keep_empty && field + dataset_.references < fields_.size(); ++field) {
      if (has_no_text(fields_[field])) return &Drop::empty;
    }
    const bool rejected = dataset_.accepts_chat && is_chat(fields_[0]) && !dataset_.accepts_chat(fields_[0]);
    return rejected ? &ChatDrop::template_rejected : nullptr;
  }

  std::string_view riders(size_t row) const {
    const std::string_view object = rows_.has_riders ? cell_of(row, width_ - 1) : std::string_view();
    return object.size() > 2 ? object : std::string_view();
  }

  void keep_in_place(size_t row) {
    const size_t start = start_of(row);
    const bool rides = !riders(row).empty();
    for (size_t field = 0; field + 1 < rows_.texts; ++field) text_[end_of(row, field)] = field_separator;
    if (rides) text_[end_of(row, rows_.texts - 1)] = rider_separator;
    const size_t length = end_of(row, rides ? rows_.texts : rows_.texts - 1) - start;
    if (kept_ != start) std::memmove(&text_[kept_], &text_[start], length);
    block_.ends.push_back(static_cast<uint32_t>(kept_ += length));
    block_.numbers.push_back(rows_.first_record + row);
  }

  void keep_parsed(size_t row) {
    block_.text += fields_[0];
    for (size_t field = 1; field < fields_.size(); ++field) (block_.text += field_separator) += fields_[field];
    if (const std::string_view object = riders(row); !object.empty()) (block_.text += rider_separator) += object;
    block_.end_record(rows_.first_record + row);
  }

  void drop(size_t row, const Drop& reason) {
    const auto place = [&] { return fmt::format("{}:{}", rows_.file, rows_.first_row + row + 1); };
    if (dataset_.fail_on_bad_record) refuse_record(dataset_, place(), cause_in_row(reason), reason);
    block_.account.drop(reason);
    if (dataset_.keeps_rejects) block_.add_reject({rows_.first_record + row, reason, place(), true});
    if (block_.examples.size() < RecordBlock::most_examples)
      block_.examples.push_back(fmt::format("{} ({})", place(), reason.name));
  }

  const Dataset& dataset_;
  TableRows& rows_;
  std::string& text_;
  size_t width_;  ///< How many cells a row has.
  bool all_utf8_;
  std::optional<JsonFields> json_;
  std::optional<Drop> json_fault_;
  std::vector<std::string_view> fields_;
  size_t kept_ = 0;  ///< How many bytes at the front of the text are records.
  RecordBlock block_;
};

}  // namespace

void RowCounter::push(TableRows rows) {
  if (rows.begins_file) row_ = 0;
  rows.first_row = std::exchange(row_, row_ + rows.cells.rows);
  rows.first_record = std::exchange(record_, rows.ends_epoch ? 0 : record_ + rows.cells.rows);
  emit(std::move(rows));
}

RecordBlock parse_rows(const Dataset& dataset, TableRows rows) { return RowParser(dataset, rows).parse(); }

}  // namespace flowtrain
