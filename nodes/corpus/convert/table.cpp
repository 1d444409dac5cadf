#include "nodes/corpus/convert/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <utility>

#include "nodes/common/text/json_string.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/convert/row_tag.h"
#include "nodes/corpus/convert/table_columns.h"
#include "nodes/corpus/convert/table_looks.h"

namespace flowtrain::convert {
namespace {

constexpr size_t most_columns = 20'000;
constexpr size_t longest_header = 1 << 20;
/// So much of each cell of a first row that is no header is kept for messages.
constexpr size_t cell_sample_bytes = 64;

/// Writes each cell as it arrives, so that a huge one lies only in the chunk, where the budget counts it.
class TableConverter final : public Converter {
 public:
  explicit TableConverter(const Shard& shard)
      : shard_(shard), has_header_(shard.dataset.table.header), quoted_(shard.dataset.table.quoted.value_or(false)) {}

  Chunk::Rows rows() const override { return Chunk::Rows::tagged; }

  Verdict begin(std::string_view head, bool is_all) override {
    const std::optional<Dialect> found = find_dialect(shard_.dataset.table, head, is_all);
    if (!found) return Verdict::wait;
    dialect_ = *found;
    line_ += std::ranges::count(head.substr(0, dialect_.preamble_bytes), dialect_.row_end);
    if (!has_header_) columns_.emplace(shard_, dialect_.delimiter);
    if (!shard_.dataset.table.quoted && looks_quoted(head))
      shard_.note(log::Level::warning, "quoted", quoting_warning(shard_.dataset, shard_.name));
    return Verdict::convert;
  }

  void push(std::string_view& text, std::string& out) override {
    out_ = &out;
    const size_t skipped = std::min(text.size(), dialect_.preamble_bytes);
    text.remove_prefix(skipped);
    dialect_.preamble_bytes -= skipped;
    while (!text.empty() && out.size() < output_bytes) {
      step(text[0]);
      text.remove_prefix(1);
      if (state_ != State::quoted && (state_ != State::plain || crs_ > 0)) continue;
      const size_t run = plain_run(text, state_ == State::quoted ? '"' : dialect_.delimiter);
      add(text.substr(0, run), text.substr(0, run));
      text.remove_prefix(run);
    }
  }

  void finish(std::string& out) override {
    out_ = &out;
    if (state_ == State::quoted) {
      shard_.corrupt(quote_line_, "a quote opens here, and is never closed",
                     "Download or save it again. If its quotes are text, set quoted = false.");
    }
    if (has_text_ && !in_first_row_ && crs_ == 0 && column_ + 1 < columns_->usual()) {
      shard_.corrupt(line_,
                     fmt::format("its last row ends after {} of {}", column_ + 1, counted(columns_->usual(), "column")),
                     "Download or save it again, or remove that row.");
    }
    end_row();
  }

 private:
  enum class State : std::uint8_t {
    before,       ///< No byte of the cell has come.
    plain,        ///< The cell is not in quotes.
    quoted,       ///< The cell's quotes are open.
    after_quote,  ///< A quote has closed the cell, unless another follows.
    closed,       ///< Spaces have followed the closing quote.
  };

  void step(char byte) {
    if (state_ == State::quoted) {
      if (byte == dialect_.row_end) ++line_;
      if (byte == '"') {
        state_ = State::after_quote;
      } else {
        add(byte);
      }
    } else if (byte == '\n' || byte == dialect_.row_end) {
      end_row();
      if (byte == dialect_.row_end) ++line_;
    } else if (byte == '\r') {
      constexpr int most_before_lf = 16;
      if (crs_ == most_before_lf) take_text('\r');
      crs_ = std::min(crs_ + 1, most_before_lf);
    } else {
      for (; crs_ > 0; --crs_) take_text('\r');
      take(byte);
    }
  }

  /// Takes a byte outside quotes that ends no line.
  void take(char byte) {
    if (byte == dialect_.delimiter) {
      close_cell();
    } else if (byte == '"' && state_ == State::after_quote) {
      add(byte);
      state_ = State::quoted;
    } else if (byte == '"' && state_ == State::before && quoted_) {
      open_cell();
      state_ = State::quoted;
      quote_line_ = line_;
    } else if (byte == ' ' && (state_ == State::after_quote || state_ == State::closed)) {
      state_ = State::closed;
    } else if (byte != ' ' || state_ != State::before || !dialect_.skips_spaces) {
      take_text(byte);
    }
  }

  void take_text(char byte) {
    if (state_ == State::after_quote || state_ == State::closed) {
      shard_.corrupt(quote_line_,
                     fmt::format("a quote opens here, and text follows the one that closes it{}",
                                 line_ == quote_line_ ? "" : fmt::format(" on line {}", line_)),
                     "A quote within quotes must be doubled. If its quotes are text, set quoted = false. If another "
                     "character divides its cells, set `delimiter`.");
    }
    if (state_ == State::before) open_cell();
    state_ = State::plain;
    add(byte);
  }

  void open_cell() {
    if (column_ == most_columns) {
      shard_.corrupt(line_, fmt::format("a row has more than {} columns", grouped(most_columns)),
                     "Check its line ends, and `delimiter`.");
    }
    if (column_ == 0) {
      row_line_ = line_;
      if (columns_) *out_ += '{';
      repeats_header_ = columns_ && has_header_ && first_row_.size() > 1;
    }
    if (in_first_row_) first_row_.emplace_back();
    cell_bytes_ = 0;
    openings_ = columns_ ? std::span(columns_->openings(column_)) : std::span<const std::string>();
    if (openings_.empty()) return;
    if (std::exchange(has_members_, true)) *out_ += ',';
    *out_ += openings_[0];
  }

  void add(char byte) {
    const std::string_view text(&byte, 1);
    needs_escape(byte) ? add(text, json_escape(byte)) : add(text, text);
  }

  void add(std::string_view text, std::string_view as_json) {
    if (!openings_.empty()) *out_ += as_json;
    if (openings_.size() > 1) copy_ += as_json;
    const bool is_extra = columns_ && column_ >= columns_->allowed();
    if ((!has_text_ || is_extra) && !std::ranges::all_of(text, is_ascii_space)) {
      has_text_ = true;
      has_extra_ = is_extra;
    }
    if (in_first_row_) keep_for_first_row(text);
    repeats_header_ = repeats_header_ && column_ < first_row_.size() &&
                      std::string_view(first_row_[column_]).substr(cell_bytes_).starts_with(text);
    cell_bytes_ += text.size();
  }

  void keep_for_first_row(std::string_view text) {
    std::string& cell = first_row_.back();
    cell += has_header_ ? text : text.substr(0, cell_sample_bytes - cell.size());
    header_bytes_ += has_header_ ? text.size() : 0;
    if (header_bytes_ <= longest_header) return;
    shard_.corrupt(row_line_, fmt::format("its header is longer than {} MiB", longest_header >> 20),
                   "Check its line ends and its quotes, or set header = false.");
  }

  void close_cell() {
    if (state_ == State::before) open_cell();
    if (!openings_.empty()) *out_ += '"';
    for (size_t key = 1; key < openings_.size(); ++key) out_->append(",").append(openings_[key]).append(copy_) += '"';
    copy_.clear();
    repeats_header_ = repeats_header_ && column_ < first_row_.size() && cell_bytes_ == first_row_[column_].size();
    state_ = State::before;
    ++column_;
  }

  void end_row() {
    crs_ = 0;
    if (column_ == 0 && state_ == State::before) return;
    close_cell();
    const bool is_written = columns_.has_value();
    if (in_first_row_) end_first_row();
    if (is_written) {
      if (has_extra_) columns_->judge_wide_row(rows_, row_line_);
      ++rows_;
      *out_ += '}';
      RowTag{row_line_, flaw()}.end_line(*out_);
    }
    column_ = 0;
    has_text_ = has_extra_ = has_members_ = false;
  }

  /// Rows with no text may come before the first that counts.
  void end_first_row() {
    in_first_row_ = !has_text_;
    if (in_first_row_) {
      first_row_.clear();
    } else if (has_header_) {
      columns_.emplace(shard_, first_row_);
    } else {
      columns_->fit_to(first_row_);
    }
  }

  RowTag::Flaw flaw() const {
    const bool too_few = column_ < columns_->needed();
    if (!has_text_ && (too_few || !shard_.dataset.keep_empty)) return RowTag::Flaw::blank;
    if (repeats_header_ && column_ == first_row_.size()) return RowTag::Flaw::header;
    if (too_few) return RowTag::Flaw::too_few;
    return has_extra_ ? RowTag::Flaw::too_many : RowTag::Flaw::none;
  }

  const Shard& shard_;
  bool has_header_;
  bool quoted_;
  Dialect dialect_;
  std::optional<TableColumns> columns_;  ///< None until the header has been read.
  std::vector<std::string> first_row_;
  size_t header_bytes_ = 0;
  bool in_first_row_ = true;
  std::string* out_ = nullptr;

  uint64_t rows_ = 0;
  uint64_t line_ = 1;
  uint64_t row_line_ = 1;
  uint64_t quote_line_ = 1;
  State state_ = State::before;
  int crs_ = 0;  ///< How many CRs wait to be text, or part of a line's end.
  size_t column_ = 0;
  size_t cell_bytes_ = 0;
  std::span<const std::string> openings_;  ///< Those of the open cell.
  std::string copy_;                       ///< The open cell as JSON, if it goes under several keys.
  bool has_members_ = false;
  bool has_text_ = false;
  bool has_extra_ = false;
  bool repeats_header_ = false;  ///< The row is the header so far, as it is where tables were joined.
};

}  // namespace

std::unique_ptr<Converter> table_converter(const Shard& shard) { return std::make_unique<TableConverter>(shard); }

}  // namespace flowtrain::convert
