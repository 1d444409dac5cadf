#pragma once

// These functions judge a table by its first rows: what divides its cells, and whether it has a header or quoting.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nodes/corpus/dataset.h"

namespace flowtrain::convert {

/// How a table was saved.
struct Dialect {
  char delimiter = ',';
  char row_end = '\n';        ///< A CR, if one alone ends the first line.
  bool skips_spaces = false;  ///< The spaces after a delimiter are no text.
  size_t preamble_bytes = 0;  ///< The length of Excel's line `sep=;`, if the table begins with one.
};

/// Finds the dialect from the start of a table. Gives none if it needs more of it, unless `head` `is_all` it will get.
std::optional<Dialect> find_dialect(const Dataset::Table& table, std::string_view head, bool is_all);

/// Whether a row's cells are all short names, and are language codes or include a name that columns often have.
bool looks_like_header(const std::vector<std::string>& cells);
/// Whether a row has a cell that reads as a sentence, and so is unlikely to be a header.
bool looks_like_record(const std::vector<std::string>& cells);
/// Whether tab-separated lines have the quoting of a spreadsheet.
bool looks_quoted(std::string_view lines);

/// Words the warning about a first row that `looks_like_header`.
std::string header_warning(const Dataset& dataset, const std::string& shard, const std::vector<std::string>& cells);
/// Words the warning about a shard that `looks_quoted`.
std::string quoting_warning(const Dataset& dataset, const std::string& shard);

}  // namespace flowtrain::convert
