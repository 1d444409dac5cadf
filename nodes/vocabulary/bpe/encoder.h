#pragma once

// The byte-level BPE encoder turns text into ids, by the tokens and merges of a Hugging Face tokenizer.json.

#include <array>
#include <string>

#include "nodes/vocabulary/bpe/words.h"
#include "nodes/vocabulary/sentencepiece/word_cache.h"
#include "nodes/vocabulary/word_index.h"

namespace flowtrain::bpe {

/// What encoding and decoding need of a tokenizer.json.
struct Tokenizer {
  struct Merge {
    int32_t left = 0;
    int32_t right = 0;
    int32_t result = 0;
  };
  /// An added token, which is found in the text before the text is cut into words.
  struct Added {
    int32_t id = 0;
    bool late = false;  ///< A late token is sought only in the text that the other added tokens leave.
  };

  std::vector<std::string> tokens;  ///< Each token's bytes, by id. Empty for an id that no token has.
  std::vector<int32_t> spelled;     ///< The ids of the tokens that words are made of.
  std::vector<Merge> merges;        ///< The first binds the most tightly.
  std::vector<Added> added;
  std::vector<Cut> cuts;
  bool prefix_space = false;
  bool whole_words = false;  ///< A word that is a token is taken as such, whatever the merges would make of it.
};

/// Gives the ids of the `tokenizers` library. Thread-safe.
class BpeEncoder {
 public:
  /// `model` must outlive it. No word gives `end`, which must be longer than a byte.
  BpeEncoder(const Tokenizer& model, int32_t end);

  /// Appends the ids of valid UTF-8. The end token's spelling is ordinary text, unless `with_end` is set.
  void encode(std::string_view text, bool with_end, std::vector<int32_t>& ids) const;

 private:
  struct Rule {
    uint64_t pair = UINT64_MAX;
    int32_t rank = -1;
    int32_t result = -1;
  };
  /// The ids of added tokens by their first byte, the longest first.
  using AddedTokens = std::array<std::vector<int32_t>, 256>;

  /// The pair's slot, or the free one that it would take.
  size_t place_of(uint64_t pair) const;
  void encode_added(std::string_view text, size_t pass, bool with_end, std::vector<int32_t>& ids) const;
  /// Takes a long text in stretches, so that its words need not all be listed at once.
  void encode_stretches(std::string_view text, std::vector<int32_t>& ids) const;
  void encode_words(std::string_view text, std::vector<int32_t>& ids) const;
  void merge(std::string_view word, std::vector<int32_t>& ids) const;

  const Tokenizer& model_;
  int32_t end_;
  std::array<int32_t, 256> byte_ids_{};  ///< -1 for a byte that the model lacks.
  std::vector<Rule> rules_;              ///< A hash table whose size is a power of two. It is at most half full.
  std::vector<AddedTokens> passes_;
  WordIndex whole_words_;
  std::vector<int32_t> whole_word_ids_;
  mutable pieces::WordCache cache_;
};

}  // namespace flowtrain::bpe
