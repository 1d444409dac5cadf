#pragma once

// These functions bring the ranks into agreement at a run's start, when a launcher has started several. Every rank must
// make these calls.

#include "nodes/job/job.h"
#include "nodes/store/checkpoints.h"

namespace flowtrain {

/// Has the job run on these machines, which must outlive it. Ranks that see the same cores or GPUs divide them, unless
/// the job names its own. Throws UsageError if this rank's job, files or program differ from those of rank 0.
void join_ranks(Job& job, gpu::Machines& machines, const std::string& version);

/// Gives every rank the state that rank 0 has.
void share_state(gpu::Machines& machines, RunState& state);
/// The vocabularies of the checkpoint that rank 0 has. They pass through the other ranks' scratch.
Vocabularies share_vocabularies(const Job& job, const Checkpoint* checkpoint);
/// Throws UsageError if this rank's vocabularies differ from those of rank 0.
void require_same_vocabularies(gpu::Machines& machines, const Vocabularies& vocabularies);

}  // namespace flowtrain
