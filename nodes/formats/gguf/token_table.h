#pragma once

// A vocabulary is put here in the form that llama.cpp has for it.

#include <string>
#include <vector>

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain::gguf {

/// The values of a GGUF file's keys under `tokenizer.ggml`.
struct TokenTable {
  std::string model;  ///< "gpt2" for BPE of bytes, and "llama" for SentencePiece's BPE.
  std::string pre;    ///< The name of the pre-tokenizer.
  std::vector<std::string> tokens;
  std::vector<int32_t> types;
  std::vector<float> scores;
  std::vector<std::string> merges;
  bool add_space_prefix = false;
};

/// Throws UsageError for a vocabulary that llama.cpp would split otherwise.
TokenTable token_table(const Vocabulary& vocabulary, const VocabularyOptions& options, const PieceSettings& settings);

}  // namespace flowtrain::gguf
