#pragma once

// A GPU is checked before a job uses it, on the job's own ops and sizes.

#include "gpu/check/op_table.h"
#include "gpu/replica/replica.h"
#include "nodes/batching/batch.h"

namespace flowtrain {

/// The ops and sizes of a replica with these options, on batches like these. `searches` says that it may decode.
gpu::JobShapes shapes_of(const gpu::Replica::Options& options, const BatchOptions& batch, bool searches = true);

}  // namespace flowtrain
