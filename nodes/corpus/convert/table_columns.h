#pragma once

// A table's columns are matched here with the fields and riders that its dataset asks for.

#include <map>

#include "nodes/corpus/convert/converter.h"

namespace flowtrain::convert {

/// Says under which JSON keys each column of one table goes, and how many cells a row must have.
class TableColumns {
 public:
  /// The columns of a table that has no header. `shard` must outlive it.
  TableColumns(const Shard& shard, char delimiter);
  /// The columns that a header names. Throws UsageError, with their names, if they do not suit the dataset.
  TableColumns(const Shard& shard, const std::vector<std::string>& header);

  /// Fixes the width of a table with no header by its first row. Throws UsageError if that does not suit the dataset.
  void fit_to(const std::vector<std::string>& first_row);

  /// Hears of a row that has too many cells, by its index and its line. Throws UsageError if that shows that what
  /// passed for the name of the only column is a title.
  void judge_wide_row(uint64_t row, uint64_t line) const;

  /// Returns `"key":"` for each key of the column with this index. A column that nothing reads has none.
  const std::vector<std::string>& openings(size_t column);

  /// A row with fewer cells lacks a field.
  size_t needed() const { return needed_; }
  /// A row with text past this many cells has too many.
  size_t allowed() const { return allowed_; }
  /// A last row that has fewer cells, and no line end, was cut.
  size_t usual() const { return usual_; }

 private:
  std::optional<size_t> find(const std::string& key) const;
  void add_fields();
  void add_default_fields();
  void add_riders();
  [[noreturn]] void refuse(const std::string& cause, const std::string& way_out) const;

  const Shard& shard_;
  std::vector<std::string> names_;  ///< Empty if there is no header.
  bool is_ragged_ = false;          ///< Rows may differ in width, as those of any TSV without a header may.
  std::multimap<size_t, std::string> fields_;
  std::multimap<size_t, std::string> riders_;
  std::vector<std::vector<std::string>> openings_;
  size_t needed_ = 1;
  size_t allowed_ = SIZE_MAX;
  size_t usual_ = 0;
};

}  // namespace flowtrain::convert
