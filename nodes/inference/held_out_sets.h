#pragma once

// A run validates and tests its model through `HeldOutSets`.

#include "graph/ports.h"
#include "nodes/corpus/dataset.h"
#include "nodes/inference/held_out_set.h"
#include "nodes/inference/text_decoder.h"
#include "nodes/scoring/text_scores.h"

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
  std::map<std::string, std::string> bleu_tokenizers() const { return bleu_tokenizers_; }
  /// Scores a set as it arrives, and keeps none of it. `on_part` gets each part's outputs, if pairs are decoded, and
  /// the log-probabilities of its records, one to a line.
  Score score_in_parts(
      const HeldOutInlet& inlet,
      const std::function<void(const std::string& outputs, const std::string& log_probabilities)>& on_part);
  /// A few lines that show what the model makes of the first records. Empty if none are asked for.
  std::string samples() const;

 private:
  using Set = HeldOutSet;

  /// The comparison of a set's outputs with its references, so far.
  struct Comparison {
    TextScorer scorer;
    uint64_t outputs = 0;
    uint64_t cut = 0;

    void warn_of_cuts(const Dataset& dataset) const;
  };

  void compare(const Set& set, Comparison& comparison, std::string* outputs) const;
  /// `before` counts the records of the set's earlier parts.
  std::string log_probabilities(const Set& part, uint64_t before) const;
  TextDecoder::Options decoding(const Dataset& dataset) const;

  Replicas& replicas_;
  const TextDecoder& decoder_;
  ScoringOptions options_;
  std::stop_token interrupt_;
  std::vector<Set> sets_;
  std::map<std::string, std::string> bleu_tokenizers_;
};

}  // namespace flowtrain
