#pragma once

// A validation or test set arrives as batches from the graph, and is kept in memory to be scored.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graph/ports.h"
#include "nodes/batching/batch.h"
#include "nodes/batching/held_out_texts.h"
#include "nodes/common/memory_budget.h"
#include "nodes/corpus/dataset.h"
#include "nodes/scoring/scores.h"

namespace flowtrain {

/// A held-out set, on its way to the node that scores it.
struct HeldOutInlet {
  const Dataset* dataset;
  graph::Inlet<Batch> batches;
  /// Its records' text, as far as that is needed. It is whole once the batches have ended.
  std::shared_ptr<HeldOutTexts> records;
  std::function<void()> end_turn;  ///< Lets a later set be read.
};

/// A validation or test set in memory.
struct HeldOutSet {
  /// Reads the inlet to its end, and adds the memory that the set takes to the lease. Where outputs are to be compared,
  /// it chooses BLEU's tokenizer and logs that, and throws if the set has no targets.
  HeldOutSet(const HeldOutInlet& inlet, const ScoringOptions& options, MemoryLease& lease);
  /// A part of a set, with no batches. Only the `first` chooses BLEU's tokenizer.
  HeldOutSet(const Dataset& whole, std::vector<std::string> texts, const ScoringOptions& options, bool first);

  /// A record's target, and then its further references.
  std::vector<std::string_view> references_of(std::string_view record) const;

  const Dataset* dataset;
  bool decodes;  ///< Whether the model's own outputs are compared with the targets.
  std::vector<gpu::TokenBatch> batches;
  double tokens = 0;      ///< The batches' scored tokens.
  double text_bytes = 0;  ///< The bytes of text that those spell.
  std::shared_ptr<const std::vector<std::string>> records;
  /// The records as they are decoded, in which a chat is a pair: its turns before the last reply, and that reply.
  std::shared_ptr<const std::vector<std::string>> examples;
  BleuTokenizer tokenizer = BleuTokenizer::mteval_13a;

 private:
  void take_records(std::vector<std::string> texts);
  void choose_tokenizer(const ScoringOptions& options);
};

}  // namespace flowtrain
