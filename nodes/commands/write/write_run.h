#pragma once

// `flowtrain run` writes a corpus here, for a job with a `[write]`.

#include "nodes/common/interruption.h"
#include "nodes/common/io/file_system.h"
#include "nodes/job/job.h"

namespace flowtrain {

struct WriteOutcome {
  bool finished = false;  ///< If false, a signal has stopped the job, and its place is saved.
  std::string summary;
};

/// Writes the job's datasets, from where an earlier start stopped unless `restart`.
WriteOutcome run_write_job(const Job& job, bool restart, Interruption& interruption, FileSystem& file_system);

}  // namespace flowtrain
