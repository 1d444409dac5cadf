#pragma once

// These functions warn of settings that cancel some of a run's work. `run` and `check` give the same warnings.

#include "nodes/training/controller.h"

namespace flowtrain {

/// Returns the first stage that is never reached, where the stages' own ends, in epochs or records, show that
/// `train.until` comes first. Otherwise returns the number of stages.
size_t first_unreachable_stage(const TrainingPlan& plan);

/// Warns that `train.until` ends the run before `stage`, unless the plan has no such stage. Set `known` if the run has
/// ended, or its ends show it; otherwise the warning is worded as an estimate.
void warn_of_unreached_stage(const TrainingPlan& plan, size_t stage, bool known);

/// Warns if the schedule leaves steps still to come with no rate, or never gets far into its warm-up.
void warn_of_schedule(const TrainingPlan& plan, const RunState& state);

/// Warns if `end`, where the run ends, is in the first half of the warm-up. It stays silent if one of the plan's ends,
/// in the warm-up's unit, already shows that, since `warn_of_schedule` covers that case.
void warn_of_unfinished_warmup(const TrainingPlan& plan, const Progress& end);

/// Warns if a finished fine-tune's best checkpoint validates worse than the model that it began from.
void warn_if_worse_than_origin(const TrainingPlan& plan, const RunState& state);

}  // namespace flowtrain
