#pragma once

#include "gpu/token_batch.h"
#include "graph/stages.h"
#include "nodes/batching/vocabularies.h"
#include "nodes/curriculum/seeker.h"

namespace flowtrain {

/// Consecutive records of one epoch as tokens. Each field ends with the end token.
struct TokenBlock {
  gpu::PackedTokens source;  ///< Has no sequences where a record has one field.
  gpu::PackedTokens target;
  std::vector<uint64_t> numbers;  ///< As in RecordBlock.
  bool ends_epoch = false;
  Trail trail;                    ///< Of the block that they came from,
  size_t first = 0;               ///< which had so many records before them.
  std::vector<Account> accounts;  ///< The datasets', so far.

  size_t bytes() const { return sizeof(*this) + source.bytes() + target.bytes() + numbers.size() * sizeof(uint64_t); }
};

/// A block, less the records that a resumed run has already trained on.
struct TokenizeTask {
  MixedBlock block;
  size_t first = 0;

  size_t bytes() const { return block.bytes(); }
};

/// The serial half of the training data's tokenize node.
class TrainingTasks : public graph::OneToOne<TokenizeTask> {
 public:
  explicit TrainingTasks(const Bookmark& start) : seeker_(start) {}

  void push(MixedBlock block) {
    const size_t first = seeker_.add(block);
    emit({std::move(block), first});
  }

 private:
  Seeker seeker_;
};

/// That of a held-out set's, which is not mixed. The dataset must outlive it.
class HeldOutTasks : public graph::OneToOne<TokenizeTask> {
 public:
  explicit HeldOutTasks(const Dataset& dataset) : tally_(dataset, true) {}

  void push(RecordBlock block) {
    tally_.add(block);
    emit({{.records = std::move(block)}});
  }

 private:
  Tally tally_;
};

/// The parallel half. A record has one field, or a source, a target and perhaps more, which it leaves out.
TokenBlock tokenize(const Vocabularies& vocabularies, const TokenizeTask& task);

}  // namespace flowtrain
