#pragma once

// These functions read a Hugging Face tokenizer.json, and make parts of one.

#include <nlohmann/json_fwd.hpp>

#include "nodes/vocabulary/bpe/encoder.h"

namespace flowtrain::bpe {

inline constexpr int32_t most_tokens = 1 << 24;

/// Reads the model of a tokenizer.json, and refuses by name whatever would give other ids than BpeEncoder does. What
/// the library does to a whole input, which is `post_processor`, `truncation` and `padding`, is left to batching. Its
/// errors complete a sentence that begins with the file's name, but for those of nlohmann::json.
Tokenizer read_model(const nlohmann::json& tokenizer);

/// An item of `added_tokens`.
nlohmann::json special_token(int32_t id, std::string_view text);

/// Spells `bytes` as a byte-level vocabulary does, with a printable character for each byte.
std::string printable(std::string_view bytes);

}  // namespace flowtrain::bpe
