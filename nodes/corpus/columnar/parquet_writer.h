#pragma once

// A `[write]` makes its Parquet files here, from the JSON lines that it has staged.

#include <functional>
#include <string>
#include <string_view>

#include "nodes/common/io/file.h"

namespace flowtrain {

/// Calls its argument with each run of whole lines of a text, in order. It may be called more than once.
using LineRuns = std::function<void(const std::function<void(std::string_view)>&)>;

/// Throws UsageError, which says how to get the Arrow plugin, unless Parquet can be written.
void require_parquet();

/// Writes a row for each line, which is one JSON object, and a column for each key that any line has, in the order of
/// their first use. The same lines give the same bytes. The caller syncs and renames the file. Returns a text that
/// is the same for files whose columns have the same names and types.
std::string write_parquet(const LineRuns& lines, const Path& path);

}  // namespace flowtrain
