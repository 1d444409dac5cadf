#pragma once

// Columns of values become a Parquet file here.

#include "nodes/corpus/columnar/plugin.h"

namespace flowtrain::columnar {

/// Does what Plugin::create says. The pages are compressed with zstd, and have checksums.
std::unique_ptr<TableWriter> create_parquet(const Values& shape, std::function<void(std::string_view)> out);

}  // namespace flowtrain::columnar
