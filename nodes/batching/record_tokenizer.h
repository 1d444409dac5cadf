#pragma once

// This class knows how each kind of record becomes tokens: a pair, a text, a prompt with its completion, and a chat.

#include "nodes/batching/links.h"
#include "nodes/batching/tokenize.h"

namespace flowtrain {

class RecordTokenizer {
 public:
  /// Appends to `tokens`. All three arguments must outlive it.
  RecordTokenizer(const Vocabularies& vocabularies, const TokenizeOptions& options, TokenBlock& tokens);

  /// `number` may have `RecordMarks` beyond those of the options. `place` keys the draws of sampled pieces.
  void add(std::string_view record, uint64_t number, uint64_t place = 0);

 private:
  /// What a special token's spelling is in the current record, if `usual` unless its dataset says.
  Specials specials(Specials usual) const;
  /// Appends a text's ids, and counts them in the coverage of `side`.
  void encode(size_t side, const Vocabulary& vocabulary, std::string_view text, Specials how,
              std::vector<int32_t>& ids);
  void add_pair(const Texts& texts);
  /// Appends the links of the pair that was just added.
  void add_links(std::string_view record);
  void add_text(const Texts& texts);
  /// Appends a prompt's tokens and its completion's, and notes in `frame` where they meet.
  void encode_completion(const Texts& texts, TokenBlock::Frame& frame);
  void count_bytes(std::string_view record);
  void add_chat(std::string_view record);

  const Vocabularies& vocabularies_;
  const Vocabulary& target_;
  const TokenizeOptions& options_;
  TokenBlock& tokens_;
  int32_t start_;
  int32_t end_;
  uint64_t marks_ = 0;  ///< The current record's.
  std::string joined_;
  std::vector<int32_t> prompt_;
  std::optional<PieceSampler> sampler_;  ///< The current record's.
  std::optional<Linker> linker_;
};

}  // namespace flowtrain
