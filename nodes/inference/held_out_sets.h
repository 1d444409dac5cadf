#pragma once

// A run validates and tests its model through `HeldOutSets`.

#include "graph/ports.h"
#include "nodes/corpus/dataset.h"
#include "nodes/inference/held_out_set.h"
#include "nodes/inference/text_decoder.h"

namespace flowtrain {

/// The validation and test sets in memory, and the scoring of the replicas' model on them.
class HeldOutSets {
 public:
  /// The replicas and the decoder must outlive it. Once `interrupt` is requested, scoring throws gpu::Interrupted.
  HeldOutSets(Replicas& replicas, const TextDecoder& decoder, const ScoringOptions& options,
              std::stop_token interrupt = {})
      : replicas_(replicas), decoder_(decoder), options_(options), interrupt_(std::move(interrupt)) {}

  /// Reads each inlet to its end, and gives the lease of the memory that the sets take.
  MemoryLease take_in(const std::vector<HeldOutInlet>& inlets, MemoryBudget& budget);
  bool has(const std::string& role) const;

  /// Scores the sets whose role is `role`, "valid" or "test". Where the options say so, pairs are decoded too, and
  /// their outputs added to `outputs`, one to a line. If the model is `finished`, outputs that were cut get a
  /// warning.
  Scores score(const std::string& role, bool finished, std::string* outputs = nullptr) const;
  /// The tokens of the longest side of any record.
  int64_t longest() const;
  /// Scores the batch that has the longest side of any record, so that a device with no room for it shows early.
  void try_longest() const;
  /// The name of BLEU's tokenizer, by each set's key. Empty unless outputs are compared.
  std::map<std::string, std::string> bleu_tokenizers() const;
  /// The log-probability of each record in the sets of this role, one to a line.
  std::string log_probabilities(const std::string& role) const;
  /// A few lines that show what the model makes of the first records. Empty if none are asked for.
  std::string samples() const;

 private:
  using Set = HeldOutSet;

  TextScore score_text(const Set& set, bool finished, std::string* outputs) const;
  TextDecoder::Options decoding() const;

  Replicas& replicas_;
  const TextDecoder& decoder_;
  ScoringOptions options_;
  std::stop_token interrupt_;
  std::vector<Set> sets_;
};

}  // namespace flowtrain
