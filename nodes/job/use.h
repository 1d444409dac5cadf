#pragma once

// A saved model is used under a few settings of its own, with no job. Only scoring held-out sets takes a job, which is
// a part of the one that the model was trained under.

#include "nodes/formats/saved_model.h"
#include "nodes/job/job.h"

namespace flowtrain {

/// What `--set` may change where a saved model is used.
struct UseSettings {
  DeviceOptions devices;
  BatchOptions batch;
};

/// Reads `resources`, `train.precision` and `batch` from the command line's `changes`. Throws UsageError.
UseSettings read_use_settings(JobSource changes, const SavedModel& model);

/// Reads a job that has only the datasets and the `resources` of `changes`. Throws UsageError.
Job load_reading_job(JobSource changes);

/// Reads a job of held-out sets alone, with no training data but what `hold_out` draws on. The sets are those of
/// `changes`, and with `own_sets` those of the model's run too, or the `only` one of these. Throws UsageError.
Job load_scoring_job(JobSource changes, const SavedModel& model, bool own_sets, const std::string& only);

}  // namespace flowtrain
