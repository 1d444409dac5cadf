#pragma once

// CSV, and TSV that has a header or quoting, are read here. The rules are those of RFC 4180, as spreadsheets and Python
// apply them.

#include <memory>

#include "nodes/corpus/convert/converter.h"

namespace flowtrain::convert {

/// Returns a converter that makes a tagged line of JSON of each row, with the columns that the dataset reads.
std::unique_ptr<Converter> table_converter(const Shard& shard);

}  // namespace flowtrain::convert
