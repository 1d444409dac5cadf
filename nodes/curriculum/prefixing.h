#pragma once

// Prefixes are added after the modifiers, so that none of those can change them.

#include <span>

#include "nodes/corpus/blocks.h"
#include "nodes/corpus/dataset.h"

namespace flowtrain {

/// Returns the record with the prefixes before its source and its target. Its links move with their words.
std::string with_prefixes(std::string_view record, const Prefixes& prefixes);

void add_prefixes(RecordBlock& block, const Prefixes& prefixes);
/// Gives each record of a mix the prefixes that its `RecordMarks` name among the job's datasets.
void add_prefixes(RecordBlock& block, std::span<const Dataset> datasets);

}  // namespace flowtrain
