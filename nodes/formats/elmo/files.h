#pragma once

// These functions read a folder of ELMo files, so that it can serve as a command's RUN. They are the files that bilm-tf
// writes, and that AllenNLP and simple_elmo read.

#include "nodes/formats/model_info.h"
#include "nodes/formats/saved_model.h"

namespace flowtrain {

bool has_elmo_files(const Path& folder);

/// Throws UsageError, with the key of options.json, for a model that flowtrain cannot express.
ModelInfo info_of_elmo(const Path& folder);

/// Reads the vocabulary and the weights into `model`, which has all else that the ModelInfo gives.
void load_elmo(SavedModel& model);

}  // namespace flowtrain
