#pragma once

// A JSON file that is one array, or objects that each take several lines, is read here.

#include <memory>

#include "nodes/corpus/convert/converter.h"

namespace flowtrain::convert {

/// Returns a converter that checks the file's syntax and puts each element on a line. It passes JSON lines on as they
/// are. A string becomes an object with the key "text".
std::unique_ptr<Converter> json_array_converter(const Shard& shard);

}  // namespace flowtrain::convert
