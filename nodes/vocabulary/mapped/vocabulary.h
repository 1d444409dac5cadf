#pragma once

// In a mapped vocabulary, SentencePiece only splits the text, and a list of its own gives each piece its id. Marian's
// vocab.yml and the vocab.json of OPUS-MT and M2M-100 are such lists.

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

struct MappedTokens {
  std::vector<std::string> tokens;  ///< The pieces by id. `</s>` and `<unk>` are among them.
  /// The SentencePiece models of the two sides. With none, the text is already split at its spaces.
  std::string source_model;
  std::string target_model;
  std::vector<int32_t> specials;  ///< The tokens that no text is split into, beside `</s>` and `<unk>`.
  std::vector<int32_t> symbols;   ///< The tokens that are found by their spelling.
};

/// A tag such as `>>de<<` that begins a text is one token. Errors complete a sentence that begins with the list's name.
std::unique_ptr<Vocabulary> make_mapped(MappedTokens tokens);

}  // namespace flowtrain
