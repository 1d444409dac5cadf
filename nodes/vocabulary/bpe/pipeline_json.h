#pragma once

// These functions read the steps that a tokenizer.json has around its model.

#include "nodes/common/json.h"
#include "nodes/vocabulary/bpe/tokenizer.h"

namespace flowtrain::bpe {

/// Reads the normalizer, the pre-tokenizer and the decoder, with the errors of `read_model`.
void read_pipeline(const nlohmann::json& tokenizer, Tokenizer& model);

/// Throws that flowtrain does not support this value of a key of the tokenizer.json.
[[noreturn]] void refuse(const std::string& key, const nlohmann::json& value);
/// Refuses each of these keys of `table` unless it is absent, null, false, 0 or empty.
void refuse_set(const nlohmann::json& table, const std::string& prefix, std::initializer_list<const char*> keys);

}  // namespace flowtrain::bpe
