#pragma once

// The fused ops that models are written in. Each runs forward at once and, in training, records its backward.
// Every result must be used by a later op, except where a comment says otherwise.

#include "gpu/step.h"

namespace flowtrain::gpu {

/// Packed token sequences on the device.
struct Tokens {
  Tensor ids;        ///< i32 [1, rows]
  Tensor positions;  ///< i32 [1, rows]: each token's place in its sequence.
  Sequences sequences;
  int64_t first_row = 0;  ///< The place of the first token in the global batch.
};

struct EmbedOptions {
  float scale = 1;                 ///< For the token's vector, not its position's.
  Parameter* positions = nullptr;  ///< [positions, dim]; sinusoids without it.
};
/// [rows, dim], from `table`: [vocabulary, dim].
Value embed(Step& step, const Tokens& tokens, Parameter& table, const EmbedOptions& options);

/// activation(x · weightᵀ + bias), with `weight`: [out, in].
Value linear(Step& step, Value x, Parameter& weight, Parameter& bias, Activation activation = Activation::none);

/// What `dropout_add` and `add_norm` compute first: base + dropout(x).
struct Sum {
  Value x = nullptr;
  Value base = nullptr;  ///< Optional.
  float dropout = 0;
};
Value dropout_add(Step& step, const Sum& sum);

struct Normed {
  Value sum = nullptr;  ///< May go unused.
  Value normed = nullptr;
};
/// The sum, and its layer norm.
Normed add_norm(Step& step, const Sum& sum, Parameter& gain, Parameter& bias);

struct AttentionOptions {
  Sequences queries;
  Sequences keys;
  int64_t heads = 1;
  bool causal = false;
  float dropout = 0;
};
/// `q` is [query rows, dim] and `kv` is [key rows, 2 * dim]; or both are one value, [rows, 3 * dim].
/// No other op may use them.
Value attention(Step& step, Value q, Value kv, const AttentionOptions& options);

struct Loss {
  Tensor targets;  ///< i32 [1, rows]
  float smoothing = 0;
  float scale = 1;  ///< The gradient is that of `scale` times the summed loss.
  Tensor totals;    ///< LossTotals, which the op adds to.
};
/// The cross-entropy of softmax(x · weightᵀ). It holds only a chunk of the logits at a time, so it makes its
/// gradients at once, and must be the pass's last op.
void linear_xent(Step& step, Value x, Parameter& weight, const Loss& loss);

}  // namespace flowtrain::gpu
