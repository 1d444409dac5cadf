#pragma once

// These ops make a word's vector from its characters.

#include "gpu/ops/ops.h"

namespace flowtrain::gpu {

struct CharCnn {
  struct Filter {
    Parameter* weight = nullptr;  ///< [count, width * dim]: the first character's channels, then the second's.
    Parameter* bias = nullptr;
  };

  Parameter* table = nullptr;  ///< [characters, dim]
  std::vector<Filter> filters;
  int64_t length = 0;  ///< Each word is padded to so many characters. No filter is wider.
  int32_t padding = 0;
  bool tanh = false;  ///< Whether the activation is tanh rather than ReLU.
};

/// [words, all the filters' counts]: activation(bias + each filter's largest response along the word).
Value char_cnn(Tape& tape, const PackedTokens& words, const CharCnn& network);

/// A highway: x + sigmoid(open) * (transformed - x). No other op may use `open` or `transformed`.
Value gate(Tape& tape, Value open, Value transformed, Value x);

}  // namespace flowtrain::gpu
