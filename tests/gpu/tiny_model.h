#pragma once

#include "gpu/replica/replica.h"

namespace flowtrain::gpu {

constexpr int64_t tiny_length = 20;

/// Translation models and language models, which between them take each option, with every dropout on.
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
  ModelConfig llama = translation;
  llama.kind = ModelConfig::Kind::transformer_lm;
  llama.layers = 2;
  llama.heads = 4;
  llama.kv_heads = 2;
  llama.activation = Activation::swiglu;
  llama.positions = ModelConfig::Positions::rotary;
  llama.norm_kind = ModelConfig::NormKind::rms;
  llama.bias = false;
  ModelConfig rotary_translation = llama;
  rotary_translation.kind = ModelConfig::Kind::transformer;
  rotary_translation.layers = rotary_translation.decoder_layers = 1;
  rotary_translation.kv_heads = 1;
  rotary_translation.norm = ModelConfig::Norm::post;
  ModelConfig adapted = llama;
  adapted.head_size = 10;
  adapted.qk_norm = adapted.qkv_bias = true;
  adapted.lora = {.rank = 3, .alpha = 6, .dropout = 0.1F, .targets = {"q", "v", "out", "gate", "up", "down"}};
  ModelConfig student = translation;
  student.activation = Activation::swish;
  student.norm = ModelConfig::Norm::post;
  student.sinusoids = SinusoidKind::marian;
  student.decoder_cell = ModelConfig::DecoderCell::ssru;
  student.output_bias = student.zero_start = true;
  const ModelConfig lstm{.kind = ModelConfig::Kind::lstm,
                         .vocabulary = 29,
                         .layers = 2,
                         .dim = 24,
                         .dropout = 0.1F,
                         .embedding_dim = 16,
                         .projection_dim = 16,
                         .skip_connections = true};
  ModelConfig gru = lstm;
  gru.kind = ModelConfig::Kind::gru;
  gru.layers = 1;
  gru.embedding_dim = 7;
  gru.tie_embeddings = false;
  return {{.model = translation, .optimizer = {.clip = 1}, .label_smoothing = 0.1F, .seed = 1},
          {.model = language, .optimizer = {.kind = OptimizerConfig::Kind::adamw, .weight_decay = 0.01}, .seed = 2},
          {.model = llama, .optimizer = {.ema = 0.9}, .seed = 3},
          {.model = rotary_translation, .seed = 4, .normalize_by_sequences = true},
          {.model = lstm, .seed = 5},
          {.model = gru, .seed = 6},
          {.model = adapted, .optimizer = {.narrow_state = true}, .seed = 7, .frozen_type = DType::i8},
          {.model = student, .seed = 8, .guided_alignment = 0.5F}};
}

inline Replica::Options tiny_elmo() {
  return {.model = {.kind = ModelConfig::Kind::elmo,
                    .vocabulary = 29,
                    .layers = 2,
                    .dim = 16,
                    .dropout = 0.1F,
                    .tie_embeddings = false,
                    .projection_dim = 8,
                    .cell_clip = 3,
                    .projection_clip = 3,
                    .skip_connections = true,
                    .negatives = 9,
                    .spelling = {.dim = 4, .filters = {{1, 4}, {3, 8}}, .highways = 1, .word_length = 8}},
          .optimizer = {.kind = OptimizerConfig::Kind::adagrad, .initial_accumulator = 1},
          .seed = 7};
}

/// With those that cannot search.
inline std::vector<Replica::Options> all_tiny_models() {
  std::vector<Replica::Options> models = tiny_models();
  models.push_back(tiny_elmo());
  return models;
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
    // Only a model with guided alignment reads the links. Every third target token has none, and the next has two.
    for (int32_t place = 0; model.has_source() && place < batch.target.length(i); ++place) {
      for (int32_t source = 0; source < std::min<int64_t>(batch.source.length(i), (place + 1) % 3); ++source)
        batch.links.ids.insert(batch.links.ids.end(), {place, source});
    }
    if (model.has_source()) batch.links.end_sequence();
  }
  for (int32_t word = 0; model.traits().reads_spelling && word < model.vocabulary; ++word) {
    for (int32_t at = 0; word > Lexicon::sentence_end && at <= word % 9; ++at)
      batch.words.spellings.ids.push_back(word + 31 * at % 200);
    batch.words.spellings.end_sequence();
    batch.words.tokens.push_back(word);
  }
  return batch;
}

inline StepOutcome train(Replica& replica, const TokenBatch& batch, int64_t step) {
  replica.accumulate(batch, {0, batch.target.count()}, step);
  return replica.update(5e-3)();
}

/// Those whose names start with `prefix`, end to end.
inline std::vector<float> joined(const std::vector<HostTensor>& tensors, const std::string& prefix = "") {
  std::vector<float> all;
  for (const HostTensor& tensor : tensors) {
    if (tensor.name.starts_with(prefix)) all.insert(all.end(), tensor.values.begin(), tensor.values.end());
  }
  return all;
}

inline std::vector<float> weights_of(const Replica& replica) { return joined(replica.snapshot().weights); }

constexpr int32_t tiny_end = 1;

/// With sources, prompts and limits of mixed lengths, within `tiny_length`.
inline std::vector<SearchRequest> random_requests(const ModelConfig& model, int64_t count, int64_t most_tokens) {
  const TokenBatch batch = random_batch(model, count, 11);
  std::vector<SearchRequest> requests(count);
  for (int64_t i = 0; i < count; ++i) {
    if (model.has_source()) requests[i].source.assign(batch.source[i].begin(), batch.source[i].end());
    requests[i].prompt.assign(batch.target[i].begin(), batch.target[i].begin() + batch.target.length(i) / 3);
    requests[i].most_tokens = most_tokens - i % 3;
    requests[i].number = i;
  }
  return requests;
}

/// The tokens of each request's best result.
inline std::vector<std::vector<int32_t>> best_tokens(Replica& replica, std::span<const SearchRequest> requests,
                                                     const SearchOptions& options) {
  std::vector<std::vector<int32_t>> tokens;
  for (const SearchResults& results : replica.search(requests, options)) tokens.push_back(results.at(0).tokens);
  return tokens;
}

/// The totals of `tokens` after a request's prompt, by the forward pass that training uses.
inline LossTotals score(Replica& replica, const SearchRequest& request, const std::vector<int32_t>& tokens) {
  TokenBatch batch{.starts = {tiny_end}, .unscored = {static_cast<int32_t>(request.prompt.size())}};
  if (!request.source.empty()) batch.source.add(request.source);
  batch.target.ids = request.prompt;
  batch.target.add(tokens);
  return replica.evaluate(batch, {0, 1});
}

/// A search's result, with the end token that it left out.
inline std::vector<int32_t> ended(std::vector<int32_t> tokens, const SearchRequest& request) {
  if (std::ssize(tokens) < request.most_tokens) tokens.push_back(tiny_end);
  return tokens;
}

}  // namespace flowtrain::gpu
