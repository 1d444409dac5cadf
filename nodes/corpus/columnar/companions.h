#pragma once

// `datasets`, the Hugging Face Hub and Spark keep other files beside their tables. These functions tell them apart.

#include "nodes/corpus/source/find.h"

namespace flowtrain {

/// Whether the name is that of a file which describes a folder of tables, such as "state.json" or "_SUCCESS".
bool describes_tables(std::string_view path);

/// Where `pattern` has found Parquet or Arrow files, takes out the files that describe them, and those in which
/// `datasets` caches its work on a saved folder. Throws UsageError if `pattern` is a folder that holds several splits,
/// which would else be read as one.
void keep_only_tables(const std::string& pattern, Found& found);

}  // namespace flowtrain
