#pragma once

// The commands that translate, generate, embed and evaluate put their model on a device through this class.

#include "nodes/inference/text_decoder.h"
#include "nodes/job/use.h"
#include "nodes/store/mapped_weights.h"

namespace flowtrain {

/// A saved model on a device, to use and not to train.
class LoadedModel {
 public:
  /// Mapped weights are ready sooner. They suit short uses, since their file must then stay as it is.
  enum class Weights : std::uint8_t { copied, mapped };

  /// Loads the RUN at `run`, under the settings that `changes` gives. `base` is as for `load_saved_model`.
  LoadedModel(const Path& run, const JobSource& changes, const Path& base = {}, Weights weights = Weights::copied)
      : LoadedModel(load_saved_model(run, base), changes, weights) {}
  /// Takes the weights out of `saved`.
  LoadedModel(SavedModel& saved, const UseSettings& settings, Weights weights = Weights::copied);
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;

  const gpu::ModelConfig& config() const { return config_; }
  const Vocabularies& vocabularies() const { return vocabularies_; }
  const std::vector<VocabularyOptions>& vocabulary_options() const { return vocabulary_options_; }
  /// The settings of the run that trained it. Empty for another tool's model.
  const Fingerprint& fingerprint() const { return fingerprint_; }
  Replicas& replicas() { return replicas_; }
  const TextDecoder& decoder() const { return decoder_; }

  /// Throws if mapped weights have changed. Call it before each use, and again before trusting what that gave.
  void check_weights() const { mapped_.check_unchanged(); }

  /// ELMo's vectors for each text: [the words' own and each layer's, words, forward and then backward channels]. With
  /// `carry_state`, each text begins with the state that the one before it left, over all calls.
  std::vector<std::vector<float>> embed(std::span<const std::string> texts, bool carry_state);

 private:
  LoadedModel(SavedModel&& saved, const JobSource& changes, Weights weights)
      : LoadedModel(saved, read_use_settings(changes, saved), weights) {}

  gpu::ModelConfig config_;
  Vocabularies vocabularies_;
  std::vector<VocabularyOptions> vocabulary_options_;
  Fingerprint fingerprint_;
  MappedWeights mapped_;
  Replicas replicas_;
  TextDecoder decoder_;
};

}  // namespace flowtrain
