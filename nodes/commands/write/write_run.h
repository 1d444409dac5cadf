#pragma once

// `flowtrain run` writes a corpus here, for a job with a `[write]`.

#include "nodes/commands/common/run_outcome.h"
#include "nodes/common/interruption.h"
#include "nodes/common/io/file_system.h"
#include "nodes/job/job.h"

namespace flowtrain {

/// Writes the job's datasets, from where an earlier start stopped unless `restart`.
RunOutcome run_write_job(const Job& job, bool restart, Interruption& interruption, FileSystem& file_system);

}  // namespace flowtrain
