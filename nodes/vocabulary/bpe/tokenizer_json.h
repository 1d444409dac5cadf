#pragma once

// These functions read a Hugging Face tokenizer.json, and make parts of one.

#include <nlohmann/json_fwd.hpp>
#include "nodes/vocabulary/bpe/tokenizer.h"

namespace flowtrain::bpe {

inline constexpr int32_t most_tokens = 1 << 24;

/// Reads the model of a tokenizer.json, and refuses by name whatever would give other ids than BpeEncoder does. What
/// the library does to a whole input, which is `post_processor`, `truncation` and `padding`, is left to batching. Its
/// errors complete a sentence that begins with the file's name, but for those of nlohmann::json.
Tokenizer read_model(const nlohmann::json& tokenizer);

/// Makes an item of `added_tokens`.
nlohmann::json added_token_json(int32_t id, std::string_view text, bool special = true);
/// Reads an item of `added_tokens`, or of `added_tokens_decoder` in a tokenizer_config.json.
AddedToken read_added_token(int32_t id, const nlohmann::json& item);

/// Spells `bytes` as a byte-level vocabulary does, with a printable character for each byte.
std::string printable(std::string_view bytes);

}  // namespace flowtrain::bpe
