#pragma once

// A pair's third field links its words. Guided alignment and shortlists need links between its tokens.

#include "nodes/batching/batch.h"
#include "nodes/curriculum/modifiers/words.h"
#include "nodes/vocabulary/token_words.h"
#include "nodes/vocabulary/vocabularies.h"

namespace flowtrain {

/// Turns links into the form of `gpu::TokenBatch::links`, and back. Not thread-safe.
class Linker {
 public:
  /// A pair's tokens, without their end tokens.
  struct Pair {
    std::span<const int32_t> source;
    std::span<const int32_t> target;
  };

  /// The vocabularies must outlive it.
  explicit Linker(const Vocabularies& vocabularies)
      : source_words_(vocabularies.words(VocabularySide::source)),
        target_words_(vocabularies.words(VocabularySide::target)) {}

  /// Appends the links of the record's third field. A link of words joins each token of one to each of the other.
  /// Returns false, and appends nothing, if the field is malformed or does not fit the tokens.
  bool add_token_links(const modifiers::Fields& fields, LinkUnit unit, const Pair& tokens, std::vector<int32_t>& links);

  /// Returns links such as "0-0 2-1" between the words of the pair, given the place in the source that each target
  /// token attends to. The first `skipped` words of each side are a prefix, and are not counted.
  std::string word_links(const Pair& tokens, std::span<const int32_t> attended, modifiers::Link skipped);

 private:
  const TokenWords& source_words_;
  const TokenWords& target_words_;
  std::vector<TokenWords::Range> source_;
  std::vector<TokenWords::Range> target_;
  std::vector<modifiers::Link> given_;
  std::vector<std::pair<int32_t, int32_t>> places_;
};

/// Returns links such as "0-0 2-1" between tokens, given the place in the source that each target token attends to.
std::string token_links(std::span<const int32_t> attended);

}  // namespace flowtrain
