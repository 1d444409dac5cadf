#pragma once

// A lexical shortlist lets a decoder compute the logits of only those tokens that its source makes likely.

#include <string>
#include <unordered_map>
#include <vector>

#include "gpu/token_batch.h"

namespace flowtrain {

/// Counts the links between tokens in a corpus. The tables that it gives take each token's name by its id.
class Shortlist {
 public:
  using Names = std::vector<std::string>;

  static constexpr size_t commonest = 50;      ///< So many target tokens are always candidates.
  static constexpr size_t best_for_each = 50;  ///< So many more come with each source token.

  Shortlist(int32_t source_size, int32_t target_size) : links_(source_size), occurrences_(target_size) {}

  /// Each side has its end token. `links` are as in `gpu::TokenBatch::links`.
  void add(std::span<const int32_t> source, std::span<const int32_t> target, std::span<const int32_t> links);

  /// Lines of `target source probability`.
  std::string for_marian(const Names& sources, const Names& targets) const;
  /// Marian takes a vocabulary's first ids for its commonest. This many of those hold `commonest` tokens that occur.
  size_t first_ids() const;
  /// Lines of a source token, a tab and its targets. The line with no source has the commonest tokens.
  std::string for_ctranslate2(const Names& sources, const Names& targets) const;

 private:
  using Counts = std::vector<std::pair<int32_t, uint64_t>>;

  /// The most frequent first, and up to `most`.
  static Counts ranked(Counts counts, size_t most);

  std::vector<std::unordered_map<int32_t, uint64_t>> links_;  ///< By source and then by target.
  std::vector<uint64_t> occurrences_;                         ///< By target.
};

}  // namespace flowtrain
