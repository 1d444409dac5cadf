#pragma once

// Before its own graph runs, a job may need passes over its data: to find the held-out records, to learn a vocabulary,
// and to count an epoch.

#include <optional>

#include "graph/profile.h"
#include "nodes/wiring/wiring.h"

namespace flowtrain {

/// Refuses a job with a model that could not be trained, or not within its memory. It reads nothing.
void refuse_untrainable(const Job& job);

/// Makes the passes that the job needs. It learns each vocabulary that `found` lacks and the job does not give, and
/// with `count` it counts the datasets. Returns the profile of the pass over the training data, if there was one.
std::optional<graph::Profile> prepare_data(const Job& job, Workspace& workspace, bool count, Preparation& found);

}  // namespace flowtrain
