#pragma once

// These functions find the weights that a fine-tune begins from, and the frozen ones that LoRA needs at every start.

#include "nodes/formats/saved_model.h"
#include "nodes/job/job.h"
#include "nodes/store/run_state.h"

namespace flowtrain {

/// Opens the model whose weights this start needs, and reads none of them that it need not check. There is none for a
/// job that begins from nothing, or that resumes with every weight in its checkpoint.
std::optional<SavedModel> open_origin(const Job& job, const RunState& state);

/// Returns where the frozen weights of `origin` lie, with their hash, which takes reading them.
ModelSpec::Base base_of(const Job& job, const SavedModel& origin);

/// Gives the tables of tokens `rows` rows. A new row is the mean of the old ones, which leaves the model's outputs much
/// as they were.
void grow_embeddings(std::vector<gpu::LazyTensor>& weights, int64_t rows);

}  // namespace flowtrain
