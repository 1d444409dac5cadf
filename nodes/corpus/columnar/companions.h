#pragma once

// `datasets`, the Hugging Face Hub and Spark keep other files beside their tables. These functions tell them apart.

#include <map>
#include <string>
#include <utility>
#include "nodes/corpus/source/find.h"

namespace flowtrain {

/// Whether the name says that a file is Parquet or Arrow.
bool is_named_as_table(std::string_view path);

/// Whether a file is none of the tables that `pattern` means. It then describes them, as "state.json" does, or is the
/// cache that `datasets` leaves, or lies in Spark's `_temporary`. A name that `pattern` spells out is meant.
bool accompanies_tables(std::string_view path, std::string_view pattern);

/// Sees the tables of a folder or an archive that is named whole, which would be read as one dataset.
class TableFolder {
 public:
  explicit TableFolder(std::string folder) : folder_(std::move(folder)) {}

  void add(const std::string& path);
  /// Says why the tables so far are no one dataset: they are several splits, or a Delta table. Empty if they are one.
  std::string objection() const;

 private:
  std::string folder_;
  std::map<std::string, std::string> splits_;  ///< The pattern that names each split.
  bool is_delta_ = false;
};

/// Where `pattern` has found Parquet or Arrow files, takes out those that accompany them. Throws UsageError if the rest
/// are no one dataset.
void keep_only_tables(const std::string& pattern, Found& found);

}  // namespace flowtrain
