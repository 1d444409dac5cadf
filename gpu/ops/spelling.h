#pragma once

// The ops that make a word's vector of its characters.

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
  bool tanh = false;  ///< In place of ReLU.
};

/// [words, all the filters' counts]: activation(bias + each filter's largest response along the word).
Value char_cnn(Tape& tape, const PackedTokens& words, const CharCnn& network);

/// As GateArgs. No other op may use `open` or `transformed`.
Value gate(Tape& tape, Value open, Value transformed, Value x);

}  // namespace flowtrain::gpu
