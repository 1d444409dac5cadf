#pragma once

// The readers of Parquet and of Arrow files share this code, which makes the cells of a selection row by row.

#include <arrow/record_batch.h>

#include "nodes/corpus/columnar/arrow/input.h"
#include "nodes/corpus/columnar/arrow/values.h"

namespace flowtrain::columnar {

/// Makes cells of the rows of record batches, all of one schema. Not thread-safe.
class BatchCells {
 public:
  /// The schema may lack keys of `texts`, whose cells must then come from elsewhere.
  BatchCells(const arrow::Schema& schema, const Selection& selection);

  /// Moves to the batch's next row, and returns false if it has none.
  bool next_row() { return ++row_ < rows_; }
  /// Stands before the batch's first row. A null lets go of the last batch.
  void set_batch(const std::shared_ptr<arrow::RecordBatch>& batch);
  /// How much of the batch lies before the current row, from 0 to 1.
  double progress() const { return rows_ == 0 ? 1 : static_cast<double>(row_ + 1) / static_cast<double>(rows_); }

  /// The current row's value for one of the selection's `texts`, or none for a null.
  std::optional<std::string_view> text(size_t cell) const;
  /// Appends the current row's JSON for one of the selection's `objects`.
  void append_object(size_t object, std::string& out);

 private:
  struct Member {
    std::string label;  ///< The key as JSON spells it, with its colon.
    Route route;
  };
  struct Object {
    std::vector<Member> members;
    JsonWriter writer;
  };

  std::vector<std::optional<Route>> texts_;
  std::vector<Object> objects_;
  arrow::ArrayVector columns_;
  int64_t rows_ = 0;
  int64_t row_ = 0;
};

/// The loop of a SliceReader. `Rows` has `next_row`, `text` and `append_object`, as BatchCells does.
template <class Rows>
bool fill_cells(Rows& rows, const Selection& selection, size_t bytes, Cells& cells) {
  // A record's end and its number matter where rows are short.
  constexpr size_t row_bytes = 12;
  const size_t texts = selection.texts.size();
  const size_t width = texts + selection.objects.size();
  for (; cells.text.size() + cells.rows * row_bytes < bytes; ++cells.rows) {
    if (!rows.next_row()) return false;
    bool has_null = false;
    for (size_t cell = 0; cell < width; ++cell) {
      if (cell > 0) cells.text += '\n';
      if (cell >= texts) {
        rows.append_object(cell - texts, cells.text);
      } else if (const std::optional<std::string_view> text = rows.text(cell)) {
        append_bounded(cells.text, *text);
      } else {
        has_null = true;
      }
      cells.ends.push_back(static_cast<uint32_t>(cells.text.size()));
    }
    if (has_null) cells.nulls.push_back(static_cast<uint32_t>(cells.rows));
  }
  return true;
}

}  // namespace flowtrain::columnar
