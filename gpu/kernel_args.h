#pragma once

// What each kernel of `Backend` takes and computes. A tensor has the back end's compute type unless its comment
// names another. Parameters' gradients are always f32.

#include "gpu/dropout.h"
#include "gpu/tensor.h"

namespace flowtrain::gpu {

/// `gelu` is the tanh form, which GPT-2 uses. `swiglu` halves the columns, so it is an op apart, and not for matmul.
enum class Activation : std::uint8_t { none, relu, gelu, swiglu };

/// out (+)= activation(a · b + bias). Adding to `out` excludes a bias and an activation.
struct MatmulArgs {
  Tensor a;  ///< [m, k], or [k, m] when transposed.
  bool transpose_a = false;
  Tensor b;  ///< [k, n], or [n, k] when transposed.
  bool transpose_b = false;
  Gradient out;  ///< [m, n]
  Tensor bias;   ///< [1, n], optional.
  Activation activation = Activation::none;
  Tensor preactivation;  ///< [m, n], optional, for GELU: receives the values before it.
};

/// Takes the gradient back through matmul's activation, in place, and sums its rows for the bias.
struct BiasActivationBackwardArgs {
  Tensor d_out;  ///< [m, n]
  Activation activation = Activation::none;
  Tensor saved;     ///< [m, n]: the output for ReLU, the preactivation for GELU.
  Gradient d_bias;  ///< [1, n]
};

/// out[r] = table[ids[r]] * scale + the encoding of positions[r].
struct EmbedArgs {
  Tensor ids;    ///< i32 [1, rows]
  Tensor table;  ///< [vocabulary, dim]
  float scale = 1;
  Tensor positions;  ///< i32 [1, rows]
  /// [positions, dim]. Without it, column 2i holds sin(p / 10000^(2i / dim)) and column 2i + 1 the cosine.
  Tensor position_table;
  int64_t longest = 0;  ///< Every position is below this.
  Tensor out;           ///< [rows, dim]
};

/// d_table[ids[r]] += d_out[r] * scale, in order of r.
struct EmbedBackwardArgs {
  Tensor ids;
  Tensor d_out;
  float scale = 1;
  Tensor d_table;
};

/// out = base + dropout(x). `base` is optional and may be `out`.
struct DropoutAddArgs {
  Tensor x;
  Tensor base;
  Dropout dropout;
  Tensor out;
};

/// sum = base + dropout(x); normed = layer_norm(sum) * gain + bias.
struct AddNormArgs {
  Tensor x;     ///< [rows, dim]
  Tensor base;  ///< Optional.
  Dropout dropout;
  Tensor gain;  ///< [1, dim]
  Tensor bias;  ///< [1, dim]
  float epsilon = 0;
  Tensor sum;
  Tensor normed;
  Tensor statistics;  ///< f32 [1, 2 * rows]: each row's mean and inverse deviation.
};

struct AddNormBackwardArgs {
  AddNormArgs forward;  ///< Its `x`, `base` and `normed` are not read.
  Tensor d_normed;
  Tensor d_sum;  ///< Optional.
  Gradient d_x;
  Gradient d_base;  ///< Optional.
  Gradient d_gain;
  Gradient d_bias;
};

/// out = dropout(softmax(q · kᵀ / √head_dim)) · v, for each sequence and head. Heads are runs of columns.
struct AttentionArgs {
  Tensor q;  ///< [query rows, dim]
  Tensor k;  ///< [key rows, dim]
  Tensor v;  ///< [key rows, dim]
  Sequences queries;
  Sequences keys;  ///< As many as `queries`, and none empty.
  int64_t heads = 1;
  /// A sequence's last query sees all of its keys, and each earlier query one fewer.
  bool causal = false;
  Dropout dropout;     ///< Its row is the query's, and its column the key's place in the sequence.
  Tensor out;          ///< [query rows, dim]
  Tensor log_sum_exp;  ///< f32 [1, query rows * heads]
};

/// Assigns all three gradients.
struct AttentionBackwardArgs {
  AttentionArgs forward;
  Tensor d_out;
  Tensor d_q;
  Tensor d_k;
  Tensor d_v;
};

/// Sums over target tokens. On the device this is an f64 [1, 3] tensor.
struct LossTotals {
  double loss = 0;     ///< With label smoothing.
  double nll = 0;      ///< Without it.
  double correct = 0;  ///< Tokens whose target is the first largest logit.

  LossTotals& operator+=(const LossTotals& other) {
    loss += other.loss;
    nll += other.nll;
    correct += other.correct;
    return *this;
  }
};

/// Adds each row's softmax cross-entropy to `totals`, and overwrites the logits.
struct XentArgs {
  Tensor logits;        ///< [rows, vocabulary]
  Tensor targets;       ///< i32 [1, rows]
  float smoothing = 0;  ///< The share of the target's probability that is spread over the whole vocabulary.
  /// Unless it is 0, the logits become the gradient of this times the summed loss.
  float gradient_scale = 0;
  Tensor totals;  ///< LossTotals
};

/// What the device decided about an update. On the device this is an f64 [1, 3] tensor.
struct UpdateStatus {
  double gradient_norm = 0;  ///< Before clipping.
  double scale = 0;          ///< What the gradient is multiplied by; 0 skips the update.
  double updates = 0;        ///< How many updates were not skipped, this one included.
};

/// Measures the gradient and fills in `status`. A norm that is not finite skips the update.
struct GradientNormArgs {
  Tensor gradient;  ///< f32 [1, n]
  float clip = 0;   ///< The largest norm; 0 for none.
  Tensor status;    ///< UpdateStatus
};

/// What every optimizer's kernel takes. With g = gradient * status.scale + l2 * master:
/// master = master * (1 - rate * decay) - rate * (the optimizer's direction for g).
struct UpdateArgs {
  Tensor master;    ///< f32 [1, n]
  Tensor gradient;  ///< f32 [1, n]
  Tensor weights;   ///< [1, n]: receives the masters in the compute type, unless it is `master` itself.
  Tensor status;    ///< UpdateStatus
  float rate = 0;
  float l2 = 0;
  float decay = 0;
};

struct AdamArgs {
  UpdateArgs update;
  Tensor mean;      ///< f32 [1, n]
  Tensor variance;  ///< f32 [1, n]
  double beta1 = 0;
  double beta2 = 0;
  float epsilon = 0;
};

}  // namespace flowtrain::gpu
