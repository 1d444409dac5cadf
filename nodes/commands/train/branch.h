#pragma once

// A branch is a run that begins as a copy of another run's checkpoint, with its optimizer and its place in the data.

#include "nodes/job/job.h"
#include "nodes/store/checkpoints.h"

namespace flowtrain {

/// The checkpoint that `train.branch_from` names. Throws UsageError if there is none.
Checkpoint find_branch_point(const Job& job);

/// The state with which `job` begins as a branch of that checkpoint. The job gets the defaults that its run began with.
/// Throws UsageError if the job cannot go on from there.
RunState branch_state(Job& job, const Checkpoint& origin);

/// Throws UsageError if the job names a checkpoint to branch from, and the run that it resumes is no such branch.
void check_own_branch(const Job& job, const RunState& state);

/// Saves the branch's first checkpoint, from which the job then resumes as from any other.
void begin_branch(Job job, Checkpoints& checkpoints);

}  // namespace flowtrain
