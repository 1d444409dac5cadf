#pragma once

#include "gpu/kernel_args.h"
#include "gpu/parameters.h"

namespace flowtrain::gpu {

struct ModelConfig {
  enum class Kind : std::uint8_t { transformer, transformer_lm };
  enum class Norm : std::uint8_t { pre, post };
  enum class Positions : std::uint8_t { sinusoidal, learned };

  Kind kind = Kind::transformer;
  int64_t vocabulary = 0;
  int64_t source_vocabulary = 0;  ///< 0 where the source shares `vocabulary`. Otherwise its embedding is never tied.
  int64_t length = 0;             ///< How many positions are learned.
  int64_t layers = 0;             ///< The encoder's, or a language model's.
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

  bool has_source() const { return kind == Kind::transformer; }
};

}  // namespace flowtrain::gpu
