#include "nodes/commands/use/loaded_model.h"

#include "nodes/commands/train/model_setup.h"

namespace flowtrain {

LoadedModel::LoadedModel(SavedModel& saved, const UseSettings& settings, Weights weights)
    : config_(saved.config),
      vocabularies_(saved.vocabularies),
      vocabulary_options_(saved.vocabulary_options),
      fingerprint_(saved.fingerprint),
      mapped_(weights == Weights::mapped ? MappedWeights(saved.weights) : MappedWeights()),
      replicas_(make_replicas_to_use(settings.devices, settings.batch, saved, mapped_)),
      decoder_(replicas_, vocabularies_, config_, settings.batch.length) {}

std::vector<std::vector<float>> LoadedModel::embed(std::span<const std::string> texts, bool carry_state) {
  const gpu::TokenBatch batch = batch_of(vocabularies_, {Reading::spelling}, texts);
  gpu::PackedTokens sentences;
  for (int64_t index = 0; index < batch.target.count(); ++index)
    sentences.add(batch.target[index].first(batch.target.length(index) - 1));
  return replicas_.first().embed(sentences, batch.words, carry_state);
}

}  // namespace flowtrain
