#pragma once

// The nodes that mix a job's datasets and modify their records are wired here.

#include "nodes/curriculum/mixer.h"
#include "nodes/wiring/pipeline.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain {

/// Wires each dataset's ordered records > mix > modify. The modify node is left out if the job has no modifier and no
/// prefix. Read the blocks through a Seeker. The workspace must outlive the pipeline.
graph::Stream<MixedBlock> wire_mix(Pipeline& pipeline, const Workspace& workspace, Mixer::Options options);

}  // namespace flowtrain
