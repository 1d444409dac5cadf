#pragma once

// Settings that cancel some of a run's work. `run` and `check` give the same warnings.

#include "nodes/training/controller.h"

namespace flowtrain {

/// Where the stages' own ends, in epochs or records, show that `train.until` comes first: the first stage that is never
/// reached. Otherwise the number of stages.
size_t first_unreachable_stage(const TrainingPlan& plan);

/// `known` if the run has ended, or its ends show it, and otherwise it is an estimate.
void warn_of_unreached_stage(const TrainingPlan& plan, size_t stage, bool known);

/// Of a schedule that leaves steps still to come with no rate, or that never gets far into its warm-up.
void warn_of_schedule(const TrainingPlan& plan, const RunState& state);

/// Of a run that ends at `end`, in the first half of a warm-up whose unit none of the run's ends has.
void warn_of_unfinished_warmup(const TrainingPlan& plan, const Progress& end);

/// Of a finished fine-tune whose best checkpoint validates worse than the model that it began from.
void warn_if_worse_than_origin(const TrainingPlan& plan, const RunState& state);

}  // namespace flowtrain
