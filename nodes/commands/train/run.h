#pragma once

// These functions carry out `flowtrain run` for a job that trains a model.

#include "nodes/commands/common/run_outcome.h"
#include "nodes/common/interruption.h"
#include "nodes/common/io/file_system.h"
#include "nodes/job/job.h"

namespace flowtrain {

/// Runs a job in its output folder: from the newest checkpoint there, or with `restart` from the beginning.
/// Throws UsageError before it changes anything in the folder, and other exceptions after it has reported them there.
RunOutcome run_job(const Job& job, bool restart, Interruption& interruption, FileSystem& file_system);

}  // namespace flowtrain
