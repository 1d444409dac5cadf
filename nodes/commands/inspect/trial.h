#pragma once

// A trial runs a job for a short time to take its profile, and keeps no state.

#include "nodes/job/job.h"
#include "nodes/profile/run_profile.h"

namespace flowtrain {

struct TrialOptions {
  double seconds = 30;
  bool input_only = false;  ///< Batches are discarded, and no `[pipe]` is started.
};

struct Trial {
  RunProfile profile;
  uint64_t records = 0;
  uint64_t tokens = 0;                 ///< Target tokens.
  std::optional<double> first_output;  ///< The seconds until the first batch, if one came.
  int status = 0;                      ///< The exit status of a `[pipe]`'s trainer that ended by itself.
};

/// Runs the job from its start, without validation or checkpoints, until the time is up or the job ends. The time
/// counts from when the vocabulary and the model are ready. It leaves the output folder alone.
Trial run_trial(const Job& job, const TrialOptions& options);

}  // namespace flowtrain
