#pragma once

// `flowtrain run` comes here for a job that feeds an outside trainer.

#include "nodes/common/interruption.h"
#include "nodes/common/io/file_system.h"
#include "nodes/job/job.h"

namespace flowtrain {

/// Runs a job with `[pipe]` in its output folder: from the state there, or with `restart` from the beginning. Returns
/// the exit status. Like `run_job`, it throws UsageError before it changes anything in the folder, and other exceptions
/// after it has reported them there. All that it says goes to the log, since standard output is the trainer's.
int run_pipe_job(const Job& job, bool restart, Interruption& interruption, FileSystem& file_system);

}  // namespace flowtrain
