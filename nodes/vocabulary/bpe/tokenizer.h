#pragma once

// This is what encoding and decoding need of a Hugging Face tokenizer.json whose model is BPE.

#include <array>
#include <string>
#include <vector>

#include "nodes/vocabulary/added_tokens.h"
#include "nodes/vocabulary/bpe/words.h"
#include "nodes/vocabulary/sentencepiece/normalizer.h"
#include "nodes/vocabulary/space_prefix.h"

namespace flowtrain::bpe {

/// A model's words are made of bytes, as GPT-2's are, or of characters, as Llama 2's are. In the tokens and the text of
/// the latter, a plain space stands for SentencePiece's mark.
struct Tokenizer {
  struct Merge {
    int32_t left = 0;
    int32_t right = 0;
    int32_t result = 0;
  };
  enum class Form : std::uint8_t { none, nfc, nfkc, nfd, nfkd };

  std::vector<std::string> tokens;  ///< Each token's bytes, by id. Empty for an id that no token has.
  std::vector<int32_t> spelled;     ///< The ids of the tokens that words are made of.
  std::vector<Merge> merges;        ///< The first binds the most tightly.
  std::vector<AddedToken> added;    ///< These are found in the text as it comes.
  std::vector<AddedToken> late;     ///< These are found in what `added` leaves, once that is normalized.
  Form form = Form::none;           ///< Unicode's normalization form.
  std::vector<CutStep> cuts;
  SpacePrefix prefix = SpacePrefix::never;  ///< The pre-tokenizer's.
  bool whole_words = false;  ///< A word that is a token is taken as such, whatever the merges would make of it.

  bool of_characters = false;
  // The rest is for a model of characters.
  bool normalizer_adds_space = false;  ///< A space goes before each stretch of text, even one that has a space.
  std::shared_ptr<const pieces::Normalizer> rules;  ///< SentencePiece's compiled rules, or null.
  bool squeezes_spaces = false;                     ///< After those, a run of spaces becomes one.
  bool cuts_at_spaces = false;
  bool decoder_strips_space = false;
  std::vector<int32_t> fallback;  ///< Each byte's token, or -1. Empty without byte fallback.
  int32_t unknown = -1;
  bool fuses_unknown = false;
};

}  // namespace flowtrain::bpe
