#pragma once

// These functions check a job's model, and build it on its devices.

#include "nodes/commands/train/model_memory.h"
#include "nodes/formats/saved_model.h"
#include "nodes/job/job.h"
#include "nodes/replicas/replicas.h"
#include "nodes/store/mapped_weights.h"
#include "nodes/vocabulary/vocabularies.h"

namespace flowtrain {

/// Throws what `make_replicas` would on any machine: for settings that do not suit the vocabularies, or a `model.from`
/// that cannot be read.
void check_model(const Job& job, const Vocabularies& vocabularies, bool resumes);

/// Plans the memory of the job's model on `devices` devices like `device`. The vocabularies need not be complete if
/// the job gives their sizes.
ModelMemory plan_memory_of(const Job& job, const Vocabularies& vocabularies, const gpu::PlannedDevice& device,
                           int64_t devices);

/// The job's model on its devices, with its first weights, or before the first step those of `model.from`. It keeps to
/// the pass size and the device choices that `state` has from a checkpoint, and leaves its own there, with the base of
/// any adapters.
Replicas make_replicas(const Job& job, const Vocabularies& vocabularies, RunState& state);

/// Builds a model that cannot train, and reads the weights of `saved` into it. On a CPU it uses those of `mapped` in
/// place.
Replicas make_replicas_to_use(DeviceOptions devices, const BatchOptions& batch, SavedModel& saved,
                              const MappedWeights& mapped);

}  // namespace flowtrain
