#pragma once

#include "nodes/curriculum/mixer.h"
#include "nodes/job/pipeline.h"
#include "nodes/job/workspace.h"

namespace flowtrain {

/// Each dataset's ordered records > mix > modify. The last is left out if the job has no modifier. Read the blocks
/// through a Seeker. The workspace must outlive the pipeline.
graph::Stream<MixedBlock> wire_mix(Pipeline& pipeline, const Workspace& workspace, Mixer::Options options);

}  // namespace flowtrain
