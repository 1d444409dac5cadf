#pragma once

// An export hands a tokenizer's files on as they came. They change only where the job has changed the model's tokens.

#include <map>
#include <string>

#include "nodes/formats/saved_model.h"

namespace flowtrain::hugging_face {

/// Adds the tokens of `vocab.symbols` to a translation model's files, by name.
void list_new_symbols(const SavedModel& model, std::map<std::string, std::string>& files);

/// Brings Hugging Face's files, by name, into line with the model's added tokens, start token, stop tokens and chat
/// template. A file that already agrees keeps its bytes.
void update_token_files(const SavedModel& model, std::map<std::string, std::string>& files);

}  // namespace flowtrain::hugging_face
