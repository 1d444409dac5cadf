#pragma once

// A run that OpusTrainer began can go on under flowtrain, from OpusTrainer's state file.

#include "nodes/job/opustrainer/to_job.h"
#include "nodes/pipe/state.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain::opustrainer {

/// Our state for where a state file of OpusTrainer's stands: the same stage, as far into it, and each dataset at the
/// same epoch and line. None if that is past the last stage. It reads the datasets once, to count them.
/// Throws UsageError if the file is no such state, or not of this configuration.
std::optional<PipeState> take_over(const Path& file, const Translation& names, const Job& job, Workspace& workspace);

}  // namespace flowtrain::opustrainer
