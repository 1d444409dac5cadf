#pragma once

#include "nodes/common/file_system.h"
#include "nodes/job/job.h"
#include "nodes/training/interruption.h"

namespace flowtrain {

struct RunOutcome {
  bool finished = false;  ///< Otherwise it was interrupted, and has saved.
  std::string summary;    ///< A few lines for the user.
};

/// Runs a job in its output folder: from the newest checkpoint there, or with `restart` from the beginning.
/// Throws UsageError before it changes anything in the folder, and other exceptions after it has reported them there.
RunOutcome run_job(const Job& job, bool restart, Interruption& interruption, FileSystem& file_system);

}  // namespace flowtrain
