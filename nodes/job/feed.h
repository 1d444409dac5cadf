#pragma once

#include "nodes/corpus/blocks.h"
#include "nodes/job/job.h"

namespace flowtrain {

/// Writes the training records, in the order of training, as tab-separated lines. A tab, CR or LF inside a field
/// becomes a space. It stops at the first `train.until` in epochs, records or time, or else after one epoch.
/// `account` is filled in as it goes, and so holds what was read when it throws.
/// Returns false if the reader of `output` went away first.
bool feed_job(const Job& job, File& output, Account& account);

}  // namespace flowtrain
