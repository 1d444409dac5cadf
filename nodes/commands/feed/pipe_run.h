#pragma once

#include "nodes/common/interruption.h"
#include "nodes/common/io/file_system.h"
#include "nodes/job/job.h"

namespace flowtrain {

/// As `run_job`, for a job with `[pipe]`. Gives the exit status. All that it says goes to the log, since standard
/// output is the trainer's.
int run_pipe_job(const Job& job, bool restart, Interruption& interruption, FileSystem& file_system);

}  // namespace flowtrain
