#include "nodes/corpus/parse.h"

#include <fmt/core.h>

#include "nodes/corpus/utf8.h"

namespace flowtrain {
namespace {

std::string_view take_line(std::string_view& text) {
  std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(line.size() + 1);
  // Text that was converted to CRLF twice has two.
  while (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

class Parser {
 public:
  Parser(const Dataset& dataset, const Lines& lines) : dataset_(dataset), lines_(lines) {
    for (const Lines::Run& run : lines.sides) sides_.push_back({run.text, is_utf8(run.text)});
  }

  RecordBlock parse() && {
    block_ = {.epoch = lines_.epoch, .ends_epoch = lines_.ends_epoch};
    block_.account = {.read = lines_.count, .whole = lines_.ends_epoch};
    block_.text.reserve(lines_.bytes());
    block_.ends.reserve(lines_.count);
    block_.numbers.reserve(lines_.count);
    for (size_t line = 0; line < lines_.count; ++line) {
      fields_.clear();
      for (Unread& side : sides_) fields_.push_back(take_line(side.text));
      std::optional<Fault> fault = dataset_.format == Dataset::Format::tsv ? split_columns() : std::nullopt;
      if (!fault) fault = check_fields();
      if (fault) {
        drop(line, *fault);
      } else {
        keep(line);
      }
    }
    block_.trim();
    return std::move(block_);
  }

 private:
  struct Unread {
    std::string_view text;
    bool all_utf8 = false;  ///< Checking it whole is many times faster than line by line.
  };

  struct Fault {
    Drop reason;
    size_t side = 0;
  };

  std::optional<Fault> split_columns() {
    const std::string_view line = fields_[0];
    if (!dataset_.keep_empty && std::ranges::all_of(line, is_ascii_space)) return Fault{Drop::empty};
    columns_.clear();
    for_each_part(line, '\t', [&](std::string_view column) { columns_.push_back(column); });
    if (dataset_.columns.empty()) {
      fields_ = columns_;
      if (dataset_.column_count == 0 || fields_.size() == dataset_.column_count) return std::nullopt;
      return Fault{fields_.size() < dataset_.column_count ? Drop::missing_field : Drop::extra_field};
    }
    fields_.clear();
    for (const size_t column : dataset_.columns) {
      if (column >= columns_.size()) return Fault{Drop::missing_field};
      fields_.push_back(columns_[column]);
    }
    return std::nullopt;
  }

  std::optional<Fault> check_fields() const {
    for (size_t field = 0; field < fields_.size(); ++field) {
      const size_t side = std::min(field, sides_.size() - 1);
      if (!sides_[side].all_utf8 && !is_utf8(fields_[field])) return Fault{Drop::bad_utf8, side};
      if (!dataset_.keep_empty && is_blank(fields_[field])) return Fault{Drop::empty, side};
    }
    return std::nullopt;
  }

  void keep(size_t line) {
    for (const std::string_view field : fields_) (block_.text += field) += field_separator;
    block_.text.pop_back();
    block_.end_record(lines_.first_record + line);
  }

  void drop(size_t line, const Fault& fault) {
    block_.account.drop(fault.reason);
    if (block_.examples.size() == RecordBlock::most_examples) return;
    const Lines::Run& run = lines_.sides[fault.side];
    block_.examples.push_back(fmt::format("{}:{} ({})", dataset_.sides[fault.side].files[run.file].string(),
                                          run.first_line + line + 1, drop_names[static_cast<size_t>(fault.reason)]));
  }

  const Dataset& dataset_;
  const Lines& lines_;
  std::vector<Unread> sides_;
  std::vector<std::string_view> columns_;
  std::vector<std::string_view> fields_;
  RecordBlock block_;
};

}  // namespace

RecordBlock parse_lines(const Dataset& dataset, const Lines& lines) { return Parser(dataset, lines).parse(); }

}  // namespace flowtrain
