#pragma once

// These functions read a Transformer that Marian saved, so that it can serve as a command's RUN.

#include "nodes/formats/model_info.h"
#include "nodes/formats/saved_model.h"

namespace flowtrain::marian {

/// The .npz that `run` is, or the one model in that folder. Empty if there is none.
Path find_model(const Path& run);

/// Its `folder` is the file itself. It has no vocabularies if none lie beside that.
ModelInfo info_of(const Path& file);

/// Reads the weights, and any vocabularies, into `model`, which has all else that the ModelInfo gives.
void load(SavedModel& model);

/// Throws UsageError unless these vocabularies have the sizes of the loaded model's embeddings.
void check_fit(const SavedModel& model, std::span<const VocabularyOptions> options, const Vocabularies& vocabularies);

}  // namespace flowtrain::marian
