#pragma once

// The exports to Hugging Face's format, peft's and GGUF all begin from these functions.

#include <map>

#include "nodes/formats/hugging_face/architecture.h"
#include "nodes/formats/saved_model.h"

namespace flowtrain::hugging_face {

/// The architecture that the model came in as, or else the first that expresses it. Throws UsageError, with the
/// settings in the way, if there is none. `format` is the export's name, for that message.
const Architecture& architecture_for(const SavedModel& model, const char* format);

/// Makes the model one that its architecture can hold: adapters are merged, and sinusoids become a table.
void make_plain(SavedModel& model);

/// The tokenizer's files and the generation's settings, by name. For a model that has learned chats, they have the
/// template that it learned them in, and the token that ends a turn.
std::map<std::string, std::string> files_for_tokens(const SavedModel& model);

}  // namespace flowtrain::hugging_face
