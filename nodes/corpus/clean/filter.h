#pragma once

// This is the body of the filter node, which drops records for their length or because they are held out.

#include "nodes/corpus/clean/held_out.h"
#include "nodes/corpus/dataset.h"

namespace flowtrain {

/// How many runs of characters lie between ASCII white space.
size_t count_words(std::string_view text);

/// Drops the records that the dataset's `filter` refuses, and then those that must not train because of `held_out`.
/// Only a record's first two fields count.
RecordBlock filter_records(const Dataset& dataset, const HeldOutData& held_out, RecordBlock block);

/// Drops the records that overlap a held-out set as they stand in the files, which a cleaner's edit could hide.
RecordBlock drop_raw_overlaps(const Dataset& dataset, const HeldOutData& held_out, RecordBlock block);

}  // namespace flowtrain
