#pragma once

// These functions read a LoRA adapter that peft saved, so that its folder can serve as a command's RUN.

#include "nodes/formats/model_info.h"
#include "nodes/formats/saved_model.h"

namespace flowtrain {

/// Describes the adapter together with its base, which is `base`, or the one that it names if that is empty. Throws
/// UsageError, with the key of adapter_config.json, for what flowtrain cannot express.
ModelInfo info_of_peft(const Path& folder, const Path& base = {});

/// Gives `model`, which has all that the ModelInfo gives, the vocabulary and the weights of `base`, and its adapters.
void load_peft(const SavedModel& base, SavedModel& model);

}  // namespace flowtrain
