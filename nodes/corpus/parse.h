#pragma once

#include "nodes/corpus/lines.h"

namespace flowtrain {

/// The parallel half of the parse node: makes a record of each line, or of each row of the sides' lines, or counts
/// why not. A CR before the LF is part of the line's end. With `fail_on_bad_record` it throws at the first that is bad
/// and not wholly blank.
RecordBlock parse_lines(const Dataset& dataset, const Lines& lines);

/// For Account::digest. Checkpoints store the sum over a pass, so it never changes.
uint64_t digest_of(const RecordBlock& block);

}  // namespace flowtrain
