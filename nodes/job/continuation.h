#pragma once

// A run may go on under a job whose curriculum has grown or shrunk: with new datasets for later stages, with stages
// where it had none, or with another end for the stage under way.

#include "nodes/job/job.h"

namespace flowtrain {

/// Gives `job` the defaults that the run began with, and returns the state with which it goes on, fingerprint and all.
/// Throws UsageError if the job differs in anything else that shapes the batches or the model. `place` names the
/// checkpoint for that error, and `way_out` is its last sentence.
RunState continue_under(Job& job, const RunState& saved, const std::string& place, std::string_view way_out);

inline constexpr std::string_view resume_way_out =
    "Change it back to resume, begin anew with --restart, or choose another folder with --set output=DIR.";

}  // namespace flowtrain
