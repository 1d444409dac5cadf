#pragma once

// Holds the settings that define a model's architecture and sizes, for every kind of model.

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/activation.h"
#include "gpu/sinusoid_kind.h"
#include "gpu/tape/init.h"

namespace flowtrain::gpu {

/// Llama 3's stretch of rotary positions. A pair of channels that turns under `low_freq_factor` times in
/// `original_length` tokens is slowed by `factor`; one that turns over `high_freq_factor` times is left alone; and
/// those between are blended.
struct RotaryScaling {
  double factor = 1;  ///< 1 for none.
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  int64_t original_length = 8192;

  bool operator==(const RotaryScaling&) const = default;
};

/// How ELMo makes a word's vector of its bytes.
struct SpellingConfig {
  // The characters beside the 256 bytes.
  static constexpr int32_t sentence_start = 256;
  static constexpr int32_t sentence_end = 257;
  static constexpr int32_t word_start = 258;
  static constexpr int32_t word_end = 259;
  static constexpr int32_t padding = 260;
  static constexpr int32_t characters = 261;
  static constexpr int64_t longest_word = 256;

  struct Filter {
    int64_t width = 0;
    int64_t count = 0;
  };

  int64_t dim = 16;
  std::vector<Filter> filters;
  int64_t highways = 2;
  int64_t word_length = 50;  ///< The most characters in a word, counting its start and end.
  bool tanh = false;         ///< Whether the activation after the filters is tanh rather than ReLU.

  int64_t channels() const {
    int64_t sum = 0;
    for (const Filter& filter : filters) sum += filter.count;
    return sum;
  }
};

/// LoRA: every weight is frozen, and a pair of thin matrices trains beside each target.
struct LoraConfig {
  /// The parts of a layer that can be targets. Without SwiGLU there is no `gate`.
  static constexpr std::array<std::string_view, 7> parts{"q", "k", "v", "out", "gate", "up", "down"};

  int64_t rank = 0;  ///< 0 for no LoRA.
  float alpha = 0;   ///< An adapter's term is multiplied by alpha / rank.
  float dropout = 0;
  std::vector<std::string> targets;  ///< Some of `parts`, in their order.

  bool operator==(const LoraConfig&) const = default;
};

/// What code outside the models may ask of a kind of model. It never asks which kind that is.
struct ModelTraits {
  std::string_view name;         ///< The kind's name in a job.
  bool has_source = false;       ///< It reads a source, and writes a target.
  bool recurrent = false;        ///< It has a state in place of attention and positions.
  bool has_cell = false;         ///< Its recurrent state has a cell beside its output.
  bool reads_spelling = false;   ///< It reads words by their bytes, in both directions, and gives vectors for them.
  bool samples_softmax = false;  ///< It can train on a sample of the vocabulary.
  bool writes_text = true;       ///< It can be searched, and can complete a prompt.
};

/// The traits of each kind, in the order of ModelConfig::Kind.
inline constexpr auto model_kinds = std::to_array<ModelTraits>({
    {.name = "transformer", .has_source = true},
    {.name = "transformer-lm"},
    {.name = "lstm", .recurrent = true, .has_cell = true},
    {.name = "gru", .recurrent = true},
    {.name = "elmo",
     .recurrent = true,
     .has_cell = true,
     .reads_spelling = true,
     .samples_softmax = true,
     .writes_text = false},
});

// These are the largest sizes that a job or a model's files may give.
inline constexpr int64_t most_layers = 1024;
inline constexpr int64_t most_width = 1 << 20;
inline constexpr int64_t most_positions = 1 << 24;

/// Matrices are [out, in], and some are fused by rows:
/// - `self_attention.qkv.weight` is the queries' `q_dim()` rows, then the keys' `kv_dim()`, then the values'
/// `kv_dim()`.
/// - `cross_attention.kv.weight` is the keys' rows, then the values'.
/// - With SwiGLU, `feed_forward.up.weight` is the gate's `ffn` rows, then the `ffn` rows that the gate multiplies.
struct ModelConfig {
  enum class Kind : std::uint8_t { transformer, transformer_lm, lstm, gru, elmo };
  enum class Norm : std::uint8_t { pre, post };
  enum class NormKind : std::uint8_t { layer, rms };
  /// Token vectors are scaled by √dim only with sinusoids. `rotary` turns channel i of each head's queries and keys
  /// with channel i + head_dim / 2, as Hugging Face's Llama does, in self-attention alone.
  enum class Positions : std::uint8_t { sinusoidal, learned, rotary };
  /// What a decoder's layer has before its attention to the source.
  enum class DecoderCell : std::uint8_t { attention, ssru };
  /// How frozen weights are held.
  enum class Weights : std::uint8_t { as_stored, fp32, bf16, int8 };
  static constexpr std::array weights_names{"stored", "fp32", "bf16", "int8"};
  using RotaryScaling = gpu::RotaryScaling;

  Kind kind = Kind::transformer;
  int64_t vocabulary = 0;
  int64_t source_vocabulary = 0;  ///< 0 where the source shares `vocabulary`. Otherwise its embedding is never tied.
  int64_t length = 0;             ///< How many positions are learned.
  int64_t layers = 0;             ///< The number of layers in the encoder, or in a language model.
  int64_t decoder_layers = 0;     ///< Only for translation.
  int64_t dim = 0;
  int64_t heads = 0;
  int64_t ffn = 0;
  Activation activation = Activation::relu;
  Norm norm = Norm::pre;
  Positions positions = Positions::sinusoidal;
  float dropout = 0;  ///< On the embeddings, and on each sublayer's output.
  float attention_dropout = 0;
  bool tie_embeddings = true;
  Init init;
  NormKind norm_kind = NormKind::layer;  ///< An `rms` norm has no bias.
  float norm_epsilon = 1e-5F;
  int64_t kv_heads = 0;  ///< 0 for `heads`. Each serves heads / kv_heads consecutive heads of queries.
  bool bias = true;      ///< Whether linear layers have a bias.
  double rotary_base = 10000;
  RotaryScaling rotary_scaling;
  int64_t head_size = 0;  ///< A head's channels; 0 for dim / heads.
  bool qk_norm = false;   ///< Each head's queries and keys have an RMS norm, before their rotary positions.
  bool qkv_bias = false;  ///< The queries, keys and values have a bias, though the other linear layers have none.
  /// The width of a sliding window of attention, or 0. No sequence may be longer, so the window never takes effect.
  int64_t window = 0;
  SinusoidKind sinusoids = SinusoidKind::interleaved;
  bool scale_embeddings = true;  ///< If false, token vectors are not scaled even with sinusoids.
  bool output_bias = false;
  // These two are only for translation.
  DecoderCell decoder_cell = DecoderCell::attention;
  bool zero_start = false;  ///< The decoder first reads a vector of zeros, as Marian's does, and no token.
  LoraConfig lora;
  Weights weights = Weights::as_stored;

  // For recurrent models, whose `dim` is the cell's. A clip of 0 is none.
  int64_t embedding_dim = 0;
  int64_t projection_dim = 0;  ///< 0 for none.
  float cell_clip = 0;
  float projection_clip = 0;
  bool skip_connections = false;  ///< Each layer after the first adds its input to its output.
  /// How many negatives ELMo's sampled softmax draws; 0 trains on the whole softmax, and -1 is yet to be chosen.
  int64_t negatives = 0;
  SpellingConfig spelling;

  int64_t head_dim() const { return head_size != 0 ? head_size : dim / heads; }
  int64_t q_dim() const { return heads * head_dim(); }
  /// The longest sequence that the model can take, or 0 for any.
  int64_t most_tokens() const { return positions == Positions::learned ? length : window; }
  /// Whether the queries, keys and values share one adapter, as they do in peft for GPT-2's one matrix.
  bool adapts_qkv_whole() const { return positions != Positions::rotary && !has_source(); }
  /// The channels of keys, and of values.
  int64_t kv_dim() const { return kv_heads == 0 ? q_dim() : kv_heads * head_dim(); }
  int64_t decoder_depth() const { return has_source() ? decoder_layers : layers; }
  const ModelTraits& traits() const { return model_kinds.at(static_cast<size_t>(kind)); }
  bool has_source() const { return traits().has_source; }
  bool recurrent() const { return traits().recurrent; }
  bool has_ssru() const { return decoder_cell == DecoderCell::ssru; }
  int64_t directions() const { return traits().reads_spelling ? 2 : 1; }
  /// The width of the vectors that a recurrent model's softmax reads.
  int64_t output_dim() const { return projection_dim != 0 ? projection_dim : dim; }
  /// The width of each recurrent layer's output. A GRU is projected only once, on top.
  int64_t hidden_dim() const { return kind == Kind::gru ? dim : output_dim(); }
};

/// Says why no model can be built from a config that was read from a file, such as "dropout must be from 0 to below 1".
/// The result is empty if one can.
std::string fault_of(const ModelConfig& config);

}  // namespace flowtrain::gpu
