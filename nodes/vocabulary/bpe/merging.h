#pragma once

// BPE learns its tokens by merging the commonest pair of neighbouring tokens, again and again.

#include <functional>

#include "nodes/vocabulary/bpe/tokenizer.h"
#include "nodes/vocabulary/word_index.h"

namespace flowtrain::bpe {

/// Distinct words, with how often each occurs. They occur under 2³² times in all, counted by their bytes.
struct WordCounts {
  WordIndex words;
  std::vector<uint32_t> counts;

  void add(std::string_view word, uint32_t count);
  size_t bytes() const;

 private:
  size_t text_bytes_ = 0;
};

struct LearnedMerges {
  WordIndex tokens;  ///< Each token's bytes. The first 256 are the single bytes, in their order.
  std::vector<Tokenizer::Merge> merges;
};

/// Merges until there are `wanted_tokens` tokens, or no pair is left. Among equally common pairs, the one with the
/// lowest ids goes first, so the words' order does not matter. `hold` is told how many bytes the work takes, and may
/// throw.
LearnedMerges learn_merges(std::span<const WordCounts> parts, int64_t wanted_tokens,
                           const std::function<void(size_t)>& hold);

}  // namespace flowtrain::bpe
