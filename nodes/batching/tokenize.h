#pragma once

#include "gpu/token_batch.h"
#include "graph/stages.h"
#include "nodes/batching/vocabularies.h"
#include "nodes/corpus/tally.h"

namespace flowtrain {

/// Consecutive records of one epoch as tokens. Each field ends with the end token.
struct TokenBlock {
  gpu::PackedTokens source;  ///< Has no sequences where a record has one field.
  gpu::PackedTokens target;
  std::vector<uint64_t> numbers;  ///< As in RecordBlock.
  bool ends_epoch = false;
  Account account;  ///< The dataset's, so far.

  size_t bytes() const { return sizeof(*this) + source.bytes() + target.bytes() + numbers.size() * sizeof(uint64_t); }
};

/// A block, less the records that a resumed run has already trained on.
struct TokenizeTask {
  RecordBlock block;
  size_t first = 0;
  Account account;

  size_t bytes() const { return block.bytes(); }
};

/// The serial half of the tokenize node: keeps the dataset's tally, and passes over the first `skip` records,
/// less those that an earlier node has passed over.
class RecordSeeker : public graph::OneToOne<TokenizeTask> {
 public:
  RecordSeeker(const Tally& tally, uint64_t skip) : tally_(tally), skip_(skip) {}

  void push(RecordBlock block);

 private:
  Tally tally_;
  uint64_t skip_;
};

/// The parallel half. A record has one field, or a source and a target.
TokenBlock tokenize(const Vocabularies& vocabularies, const TokenizeTask& task);

}  // namespace flowtrain
