#pragma once

#include "gpu/replica.h"

namespace flowtrain::gpu {

constexpr int64_t tiny_length = 20;

/// A translation model and a language model, which between them take each option, with every dropout on.
inline std::vector<Replica::Options> tiny_models() {
  const ModelConfig translation{.vocabulary = 29,
                                .layers = 1,
                                .decoder_layers = 2,
                                .dim = 32,
                                .heads = 2,
                                .ffn = 40,
                                .dropout = 0.1F,
                                .attention_dropout = 0.1F};
  ModelConfig language = translation;
  language.kind = ModelConfig::Kind::transformer_lm;
  language.length = tiny_length;
  language.activation = Activation::gelu;
  language.norm = ModelConfig::Norm::post;
  language.positions = ModelConfig::Positions::learned;
  language.tie_embeddings = false;
  return {{.model = translation, .optimizer = {.clip = 1}, .label_smoothing = 0.1F, .seed = 1},
          {.model = language, .optimizer = {.kind = OptimizerConfig::Kind::adamw, .weight_decay = 0.01}, .seed = 2}};
}

inline TokenBatch random_batch(const ModelConfig& model, int64_t sequences, uint64_t seed) {
  const Random random(seed, "batch");
  uint64_t drawn = 0;
  const auto add = [&](PackedTokens& side) {
    for (uint64_t left = 1 + random.below(drawn++, tiny_length); left > 0; --left) {
      side.ids.push_back(static_cast<int32_t>(random.below(drawn++, model.vocabulary)));
    }
    side.end_sequence();
  };
  TokenBatch batch;
  for (int64_t i = 0; i < sequences; ++i) {
    if (model.has_source()) add(batch.source);
    add(batch.target);
    batch.starts.push_back(1);
  }
  return batch;
}

inline StepOutcome train(Replica& replica, const TokenBatch& batch, int64_t step) {
  replica.accumulate(batch, {0, batch.target.count()}, step);
  return replica.update(5e-3)();
}

inline std::vector<float> weights_of(const Replica& replica) {
  std::vector<float> all;
  for (const HostTensor& tensor : replica.snapshot().weights)
    all.insert(all.end(), tensor.values.begin(), tensor.values.end());
  return all;
}

}  // namespace flowtrain::gpu
