#pragma once

// The commands that translate, generate, embed and evaluate load their model through this class.

#include "nodes/inference/held_out_sets.h"
#include "nodes/job/job.h"

namespace flowtrain {

struct SavedModel;

/// A saved model on a device, to use and not to train.
class LoadedModel {
 public:
  struct Options {
    Path run;
    /// Its `sets` and `unsets` may name `resources`, `train.precision`, `batch`, and held-out sets.
    JobSource changes;
    bool own_sets = false;  ///< Whether to take the held-out sets of the run's job, and its `validate.beam`.
    std::string only;       ///< If not empty, the only one of the run's held-out sets to keep, such as "test.news".
  };

  explicit LoadedModel(const Options& options);
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;

  /// The job that the model is used under. It has no training data but what `hold_out` draws on.
  const Job& job() const { return job_; }
  const TextDecoder& decoder() const { return decoder_; }
  /// ELMo's vectors for each text: [the words' own and each layer's, words, forward and then backward channels]. With
  /// `carry_state`, each text begins with the state that the one before it left, over all calls.
  std::vector<std::vector<float>> embed(std::span<const std::string> texts, bool carry_state);

  /// Whether every held-out set has targets that outputs can be compared with.
  bool has_pairs() const;
  /// Has the set `test.given` drop no line, so that results line up with its files.
  void keep_every_given_line();
  /// Reads the held-out sets.
  HeldOutSets read_sets(const ScoringOptions& scoring);

 private:
  LoadedModel(const Options& options, SavedModel saved);

  Job job_;
  Vocabularies vocabularies_;
  Replicas replicas_;
  TextDecoder decoder_;
  bool has_softmax_;
};

}  // namespace flowtrain
