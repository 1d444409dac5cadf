#pragma once

// A translation memory in TMX is read here, through Expat.

#include <memory>

#include "nodes/corpus/convert/converter.h"

namespace flowtrain::convert {

/// Returns a converter that makes a tagged line of JSON of each translation unit, with the languages that the dataset
/// reads. It never opens another file, and expands only short entities that name no other.
std::unique_ptr<Converter> tmx_converter(const Shard& shard);

}  // namespace flowtrain::convert
