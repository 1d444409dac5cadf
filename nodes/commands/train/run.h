#pragma once

// These functions carry out `flowtrain run` for a job that trains a model.

#include "nodes/common/interruption.h"
#include "nodes/common/io/file_system.h"
#include "nodes/job/job.h"

namespace flowtrain {

struct RunOutcome {
  bool finished = false;  ///< If false, the run was interrupted, and has saved.
  std::string summary;    ///< A few lines for the user.
};

/// Runs a job in its output folder: from the newest checkpoint there, or with `restart` from the beginning.
/// Throws UsageError before it changes anything in the folder, and other exceptions after it has reported them there.
RunOutcome run_job(const Job& job, bool restart, Interruption& interruption, FileSystem& file_system);

/// Runs a job as `run_job` does, together with the other ranks of a launcher, if one started this process. A failure
/// then ends all ranks, this one included. Rank 0 calls `announce` before any rank returns.
RunOutcome run_job_on_ranks(Job job, bool restart, Interruption& interruption,
                            const std::function<void(const RunOutcome&)>& announce);

}  // namespace flowtrain
