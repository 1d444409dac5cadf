#pragma once

// The BPE encoder turns text into ids, by the tokens and merges of a Hugging Face tokenizer.json.

#include <array>
#include <string>

#include "nodes/vocabulary/bpe/tokenizer.h"
#include "nodes/vocabulary/sentencepiece/word_cache.h"
#include "nodes/vocabulary/word_index.h"

namespace flowtrain::bpe {

/// Gives the ids of the `tokenizers` library. Thread-safe.
class BpeEncoder {
 public:
  /// `model` must outlive it. No word gives `end`, which must be longer than a byte.
  BpeEncoder(const Tokenizer& model, int32_t end);

  /// Appends the ids of valid UTF-8.
  void encode(std::string_view text, Specials how, std::vector<int32_t>& ids) const;

 private:
  struct Rule {
    uint64_t pair = UINT64_MAX;
    int32_t rank = -1;
    int32_t result = -1;
  };

  /// The pair's slot, or the free one that it would take.
  size_t place_of(uint64_t pair) const;
  /// Returns the text as the normalizer gives it. The result may lie in `room`.
  std::string_view normalize(std::string_view text, std::string& room) const;
  /// Takes a long text in stretches, so that its words need not all be listed at once.
  void encode_stretches(std::string_view text, bool begins_text, std::vector<int32_t>& ids) const;
  void encode_words(std::string_view text, bool wants_space, std::vector<int32_t>& ids) const;
  /// Cuts the text of a model of characters at each space that no token reaches across.
  void cut_at_spaces(std::string_view text, std::vector<std::string_view>& words) const;
  /// Appends the tokens that a word's merges begin from.
  void spell(std::string_view word, std::vector<int32_t>& ids) const;
  void merge(std::string_view word, std::vector<int32_t>& ids) const;

  const Tokenizer& model_;
  std::array<int32_t, 256> byte_ids_{};  ///< -1 for a byte that the model lacks.
  std::vector<Rule> rules_;              ///< A hash table whose size is a power of two. It is at most half full.
  AddedTokens added_;
  AddedTokens late_;
  WordIndex characters_;  ///< The characters of more than a byte that are tokens, in a model of characters.
  std::vector<int32_t> character_ids_;
  std::array<bool, 256> joins_space_{};  ///< Which bytes some token has just before a space.
  WordIndex whole_words_;
  std::vector<int32_t> whole_word_ids_;
  mutable pieces::WordCache cache_;
};

}  // namespace flowtrain::bpe
