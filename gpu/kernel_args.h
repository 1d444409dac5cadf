#pragma once

// What each kernel of `Backend` takes and computes. A tensor has the back end's compute type unless its comment
// names another. Parameters' gradients are always f32.

#include "gpu/activation.h"
#include "gpu/dropout.h"
#include "gpu/sinusoid_kind.h"
#include "gpu/tensor.h"

namespace flowtrain::gpu {

/// A packed operand is laid out in groups of so many columns.
constexpr int64_t packed_columns = 64;

/// The elements that a column of a packed operand takes. In i8, it has whole fours of values, a scale and a sum.
constexpr int64_t packed_depth(int64_t depth, DType type) { return type == DType::i8 ? round_up(depth, 4) + 8 : depth; }

/// out (+)= activation(a · b + bias). Adding to `out` excludes a bias and an activation.
struct MatmulArgs {
  Tensor a;  ///< [m, k], or [k, m] when transposed.
  bool transpose_a = false;
  Tensor b;  ///< [k, n], or [n, k] when transposed. Where `a` is not transposed, it may be bf16 or i8 on any device.
  bool transpose_b = false;
  Gradient out;  ///< [m, n]
  Tensor bias;   ///< [1, n], optional.
  Activation activation = Activation::none;
  Tensor preactivation;  ///< [m, n], optional, for GELU: receives the values before it.
  Tensor
      packed_b;  ///< Optional: what `Backend::pack` made of `b`. If it is i8, each row of `a` is rounded to that too.
  Tensor b_scales;  ///< f32 [rows of b, 1], for i8: what each row of `b` is multiplied by.

  int64_t depth() const { return transpose_a ? a.rows : a.cols; }
  double flops() const {
    return 2.0 * static_cast<double>(out.tensor.rows * out.tensor.cols) * static_cast<double>(depth());
  }

  /// The product that gives some rows of `out`.
  MatmulArgs rows(int64_t first, int64_t count) const {
    MatmulArgs part = *this;
    part.a = transpose_a ? a.col_range(first, count) : a.row_range(first, count);
    part.out.tensor = out.tensor.row_range(first, count);
    if (preactivation) part.preactivation = preactivation.row_range(first, count);
    return part;
  }

  /// The product that gives some columns of `out`. With `packed_b`, `first` must be a multiple of `packed_columns`.
  MatmulArgs columns(int64_t first, int64_t count) const {
    MatmulArgs part = *this;
    part.b = transpose_b ? b.row_range(first, count) : b.col_range(first, count);
    part.out.tensor = out.tensor.col_range(first, count);
    if (b_scales && transpose_b) part.b_scales = b_scales.row_range(first, count);
    if (bias) part.bias = bias.col_range(first, count);
    if (preactivation) part.preactivation = preactivation.col_range(first, count);
    const int64_t each = packed_depth(depth(), packed_b.type);
    if (packed_b) part.packed_b = packed_b.col_range(first * each, count * each);
    return part;
  }
};

/// Takes the gradient back through matmul's activation, in place, and sums its rows for the bias.
struct BiasActivationBackwardArgs {
  Tensor d_out;  ///< [m, n]
  Activation activation = Activation::none;
  Tensor saved;     ///< [m, n]: the output for ReLU, the preactivation for GELU and swish.
  Gradient d_bias;  ///< [1, n]
};

/// to = activation(from), for ReLU, GELU or swish.
struct ActivateArgs {
  Tensor from;
  Activation activation = Activation::none;
  Tensor to;
};

/// to[i] = from[r] * scales[r] * factor, where r is rows[i], or else i. It widens frozen weights.
struct RescaleArgs {
  Tensor from;    ///< Of f32, bf16 or i8. It may be `to`.
  Tensor scales;  ///< f32 [rows of from, 1], optional.
  Tensor rows;    ///< i32 [1, rows of to], optional.
  float factor = 1;
  Tensor to;
};

/// out = gate * sigmoid(gate) * up.
struct SwigluArgs {
  Tensor gate;
  Tensor up;
  Tensor out;
};

/// The backward of SwiGLU, which assigns `d_gate` and `d_up`.
struct SwigluBackwardArgs {
  SwigluArgs forward;  ///< Its `out` is not read.
  Tensor d_out;
  Tensor d_gate;
  Tensor d_up;
};

/// to[to_rows[i]] = from[from_rows[i]], for two tensors of f32 or of the compute type. One of the two lists is left
/// out, and stands for 0, 1, 2 and so on.
struct CopyRowsArgs {
  Tensor from;
  Tensor from_rows;  ///< i32 [1, count]
  Tensor to;
  Tensor to_rows;  ///< i32 [1, count], with none twice.

  int64_t count() const { return from_rows ? from_rows.cols : to_rows.cols; }
};

/// out[r] = table[ids[r]] * scale + the encoding of positions[r].
struct EmbedArgs {
  Tensor ids;    ///< i32 [1, rows]
  Tensor table;  ///< [vocabulary, dim]
  float scale = 1;
  Tensor positions;       ///< i32 [1, rows]
  Tensor position_table;  ///< [positions, dim]. Without it, the encodings are the `sinusoids`.
  SinusoidKind sinusoids = SinusoidKind::interleaved;
  int64_t longest = 0;  ///< Every position is below this.
  Tensor out;           ///< [rows, dim]
};

/// d_table[ids[r]] += d_out[r] * scale, in order of r.
struct EmbedBackwardArgs {
  Tensor ids;
  Tensor d_out;  ///< Of the compute type, or f32.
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
/// Without a bias it is an RMS norm: a layer norm that takes each row's mean to be 0.
struct AddNormArgs {
  Tensor x;     ///< [rows, dim]
  Tensor base;  ///< Optional.
  Dropout dropout;
  Tensor gain;  ///< [1, dim]
  Tensor bias;  ///< [1, dim], optional.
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
  Gradient d_bias;  ///< Only with a bias.
};

/// Turns channels i and i + head_dim / 2 of each head of row r, in place, by the angle positions[r] * frequencies[i].
/// The angle is an f32 product, as in the models that we import.
struct RotateArgs {
  Tensor x;              ///< [rows, heads * head_dim]
  Tensor positions;      ///< i32 [1, rows]
  Tensor frequencies;    ///< f32 [1, head_dim / 2]
  bool reverse = false;  ///< Turns the other way, which takes a gradient back.
};

/// out = dropout(softmax(q · kᵀ / √head_dim)) · v, for each sequence and head. Heads are runs of columns.
struct AttentionArgs {
  Tensor q;  ///< [query rows, dim]
  Tensor k;  ///< [key rows, dim or a divisor of it]: each head serves as many consecutive heads of `q`.
  Tensor v;  ///< The values, with the shape and the heads of `k`.
  Sequences queries;
  Sequences keys;  ///< As many as `queries`, and none empty.
  int64_t heads = 1;
  /// A sequence's last query sees all of its keys, and each earlier query one fewer.
  bool causal = false;
  Dropout dropout;     ///< Its row is the query's, and its column the key's place in the sequence.
  Tensor out;          ///< [query rows, dim]
  Tensor log_sum_exp;  ///< f32 [1, query rows * heads]

  /// How many heads of queries share a head of keys.
  constexpr int64_t group() const { return q.cols / k.cols; }
};

/// The backward of attention, which assigns `d_q`, `d_k` and `d_v`.
struct AttentionBackwardArgs {
  AttentionArgs forward;
  Tensor d_out;
  Tensor d_q;
  Tensor d_k;
  Tensor d_v;
};

/// The weights of one head of attention, whole: weights[r] = softmax(q[r] · kᵀ / √cols), over the keys of r's sequence.
struct AlignArgs {
  Tensor q;  ///< [query rows, head_dim]
  Tensor k;  ///< [key rows, head_dim]
  Sequences queries;
  Sequences keys;  ///< As many as `queries`, and none empty.
  Tensor weights;  ///< f32 [query rows, keys.longest]. The columns past a row's keys get zeros.
};

/// Guided alignment. A query's loss is -weight times the mean, over its links, of log(that key's weight + epsilon).
/// The kernel adds the losses to the `loss` of `totals`, and adds the gradient of `gradient_scale` times them to `d_q`
/// and `d_k`. It overwrites the weights.
struct AlignBackwardArgs {
  static constexpr float epsilon = 1e-6F;

  AlignArgs forward;
  Tensor link_offsets;  ///< i32 [1, query rows + 1]: query r has the links from link_offsets[r] to the next.
  Tensor links;         ///< i32 [1, any]: each a key's place in its sequence, and none twice for one query.
  float weight = 0;
  float gradient_scale = 0;
  Tensor row_losses;  ///< f32 [1, query rows]: room for the kernel's own use.
  Tensor totals;      ///< LossTotals
  Tensor d_q;
  Tensor d_k;
};

/// The SSRU of Kim et al. (2019), along each sequence: with f = sigmoid(forget), cell = f * the cell before it +
/// (1 - f) * input, and out = max(cell, 0).
struct SsruArgs {
  Tensor input;        ///< [rows, dim]
  Tensor forget;       ///< [rows, dim]
  Tensor offsets;      ///< i32 [1, sequences + 1]. Without it, each row is a sequence.
  Tensor first_cells;  ///< f32 [sequences, dim]: the cell before each sequence. Without it, those are zeros.
  Tensor cells;        ///< f32 [rows, dim]
  Tensor out;          ///< [rows, dim]

  int64_t sequences() const { return offsets ? offsets.cols - 1 : input.rows; }
};

/// The backward of an SSRU that has offsets and no first cells. It assigns `d_input` and `d_forget`.
struct SsruBackwardArgs {
  SsruArgs forward;
  Tensor d_out;
  Tensor d_input;
  Tensor d_forget;
};

/// One time step of an LSTM: cell = clip(f * previous_cell + i * g), and out = o * tanh(cell).
struct LstmArgs {
  /// [rows, 4 * dim]: the sums for i, g, f and o, in ELMo's order. They are replaced by their activations.
  Tensor gates;
  float forget_bias = 0;  ///< Added to f's sum.
  float clip = 0;         ///< The cell's largest magnitude; 0 for none.
  Tensor previous_cell;   ///< f32 [rows, dim]
  Tensor cell;            ///< f32 [rows, dim]
  Tensor out;             ///< [rows, dim]
};

/// Replaces `forward.gates` by the gradient of their sums.
struct LstmBackwardArgs {
  LstmArgs forward;
  Tensor d_out;
  Tensor d_cell;  ///< f32: the gradient of `cell` from later steps, which becomes that of `previous_cell`.
};

/// One time step of a GRU, as PyTorch has it: out = (1 - z) * n + z * previous, with n = tanh(its input + r * its
/// recurrent term).
struct GruArgs {
  Tensor gates;      ///< [rows, 3 * dim]: the input's terms of r, z and n. They are replaced by r, z and n.
  Tensor recurrent;  ///< [rows, 3 * dim]: the terms that come from `previous`.
  Tensor previous;   ///< [rows, dim]
  Tensor out;        ///< [rows, dim]
};

/// Replaces `forward.gates` and `forward.recurrent` by the gradients of their terms.
struct GruBackwardArgs {
  GruArgs forward;
  Tensor d_out;
  Tensor d_previous;  ///< Optional. The kernel adds d_out * z to it.
};

/// Without `d_x`, clamps `x` between -bound and bound. With it, zeroes `d_x` where `x` lies on a bound.
struct ClipArgs {
  Tensor x;
  float bound = 0;  ///< A value that the tensor's type holds exactly.
  Tensor d_x;
};

/// A highway: out = x + sigmoid(gate) * (transformed - x).
struct GateArgs {
  Tensor gate;
  Tensor transformed;
  Tensor x;
  Tensor out;
};

struct GateBackwardArgs {
  GateArgs forward;
  Tensor d_out;
  Tensor d_gate;
  Tensor d_transformed;
  Gradient d_x;
};

/// out[w] = activation(bias + the largest of word w's first `most` rows), for each column.
struct PoolArgs {
  Tensor products;  ///< f32 [rows, n]
  Tensor offsets;   ///< i32 [1, words + 1]: a word has the rows from its offset less offsets[0], and at least one.
  int64_t most = 0;
  Tensor bias;        ///< [1, n]
  bool tanh = false;  ///< Whether the activation is tanh rather than ReLU.
  Tensor out;         ///< [words, n]
  Tensor places;      ///< f32 [words, n]: which of the word's rows was the first largest.
};

/// Takes `d_out` back through the activation, in place, and assigns all of `d_products`.
struct PoolBackwardArgs {
  PoolArgs forward;  ///< Its `products` are not read.
  Tensor d_out;
  Tensor d_products;
};

/// Which rows of a cache each query sees: a run of them, then a list. Hypotheses with a common past thus share its
/// keys, and none is ever moved.
struct CachedKeys {
  Tensor runs;          ///< i32 [1, 2 * queries]: each run's first row, and its length, which is not 0.
  Tensor listed;        ///< i32 [queries, any], optional. A row ends at its first negative number.
  int64_t longest = 0;  ///< No query sees more rows.
};

/// Attention for a search, with one query for each sequence.
struct CachedAttentionArgs {
  Tensor q;  ///< [queries, dim]
  Tensor k;  ///< [any, dim or a divisor of it]: each head serves as many consecutive heads of `q`.
  Tensor v;  ///< The values, with the shape and the heads of `k`.
  CachedKeys keys;
  int64_t heads = 1;  ///< The number of heads in `q`.
  Tensor out;         ///< [queries, dim]
};

struct Candidate {
  int32_t token = 0;
  float log_probability = 0;
};

/// Each row's `count` likeliest tokens, the likeliest first, and the lower id first among equals. They are distinct
/// tokens of the vocabulary even where the logits are not finite.
struct TopTokensArgs {
  Tensor logits;           ///< f32 [rows, vocabulary]
  int64_t count = 1;       ///< At most the vocabulary.
  Tensor candidates;       ///< i32 [1, 2 * rows * count], which holds Candidates.
  bool normalizes = true;  ///< If false, a row's log-probabilities may all be off by one amount.
};

/// Draws a token for each row from softmax(logits / temperature): the one at which the probabilities, summed in the
/// order of the ids, pass the row's uniform. A row that is not finite gives some token of the vocabulary. It overwrites
/// the logits.
struct DrawTokensArgs {
  Tensor logits;    ///< f32 [rows, vocabulary]
  Tensor uniforms;  ///< f32 [1, rows], each in [0, 1).
  Tensor banned;    ///< i32 [1, any], optional: tokens that are never drawn.
  float temperature = 1;
  Tensor candidates;  ///< i32 [1, 2 * rows], which holds Candidates. Their log-probabilities are the model's own.
};

/// The logits of a shortlist: out[r][i] = x[r] · table[t] * scales[t] + bias[t], where t is lists[list_rows[r]][i]. It
/// is minus infinity where t is negative.
struct ListedLogitsArgs {
  Tensor x;          ///< [rows, dim]
  Tensor table;      ///< [vocabulary, dim], which may be bf16 or i8.
  Tensor scales;     ///< f32 [vocabulary, 1], optional.
  Tensor bias;       ///< [1, vocabulary], optional.
  Tensor lists;      ///< i32 [any, columns of out]
  Tensor list_rows;  ///< i32 [1, rows]
  Tensor out;        ///< f32 [rows, any]
};

/// Sums over target tokens. On the device this is an f64 [1, 3] tensor.
struct LossTotals {
  double loss = 0;     ///< The cross-entropy with label smoothing.
  double nll = 0;      ///< The negative log-likelihood, which has no smoothing.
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
  Tensor totals;      ///< LossTotals
  Tensor row_losses;  ///< f32 [1, rows], optional: receives each row's `nll`.
};

/// Adds each row's cross-entropy to `totals`, with a softmax over only the row's target and some negatives that all
/// rows share. It always makes the gradient, of `gradient_scale` times the summed loss. A logit is lowered by its
/// token's correction.
struct SampledXentArgs {
  Tensor x;                   ///< [rows, dim]
  Tensor table;               ///< [vocabulary, dim]
  Tensor bias;                ///< [1, vocabulary]
  Tensor targets;             ///< i32 [1, rows]
  Tensor target_corrections;  ///< f32 [1, rows]
  Tensor logits;              ///< [rows, negatives], with their biases.
  Tensor corrections;         ///< f32 [1, negatives]
  Tensor hits;                ///< i32 [1, rows]: the negative that is the row's target and so is left out, or -1.
  float gradient_scale = 0;
  Gradient d_x;          ///< Gets the target's term.
  Tensor d_target_rows;  ///< [rows, dim]: the gradient of each target's row of the table.
  Tensor d_target_bias;  ///< f32 [1, rows]
  Tensor totals;         ///< LossTotals
};

/// What the device decided about an update. On the device this is an f64 [1, 3] tensor.
struct UpdateStatus {
  double gradient_norm = 0;  ///< The gradient's norm before clipping.
  double scale = 0;          ///< What the gradient is multiplied by; 0 skips the update.
  double updates = 0;        ///< How many updates were not skipped, this one included.
};

/// Measures the gradient and fills in `status`. A norm that is not finite skips the update.
struct GradientNormArgs {
  Tensor gradient;  ///< f32 [1, n], optional.
  float clip = 0;   ///< The largest norm; 0 for none.
  Tensor status;    ///< UpdateStatus, optional.
  /// f64 [1, 1], optional, for a gradient in parts: the sum of the squares so far, which the kernel adds to.
  Tensor squares;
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
  bool is_direction = false;  ///< `gradient` is already scaled, so `status` says only whether to skip the update.

  constexpr float scale(const UpdateStatus& decided) const {
    return is_direction && decided.scale != 0 ? 1 : static_cast<float>(decided.scale);
  }
};

/// With g = gradient * status.scale: mean += (g - mean) * (1 - momentum), and then gradient = g + (mean - g) *
/// momentum. It changes nothing if the update is skipped.
struct NesterovArgs {
  Tensor gradient;  ///< f32 [1, n]
  Tensor mean;      ///< f32 [1, n]
  Tensor status;    ///< UpdateStatus
  float momentum = 0;
};

/// to = from * factor + diagonal * the identity.
struct ScaleAndShiftArgs {
  Tensor from;  ///< f32
  float factor = 1;
  Tensor norm;  ///< UpdateStatus, optional: `factor` is divided by its `gradient_norm`, or by 1e-7 if that is more.
  float diagonal = 0;
  /// Unless it is 0, `from` is symmetric, and each band of so many rows holds only the columns up to the band's end.
  /// It is a multiple of `padded_rows`.
  int64_t band = 0;
  Tensor to;

  constexpr float scale(const UpdateStatus* measured) const {
    if (measured == nullptr) return factor;
    return static_cast<float>(factor / (measured->gradient_norm > 1e-7 ? measured->gradient_norm : 1e-7));
  }
  /// How many columns a row of `from` holds. The others are read from their mirror images.
  constexpr int64_t held_columns(int64_t row) const {
    return band == 0 || (row / band + 1) * band > to.cols ? to.cols : (row / band + 1) * band;
  }
};

struct AdamArgs {
  UpdateArgs update;
  Tensor mean;      ///< f32 or bf16 [1, n]
  Tensor variance;  ///< [1, n], of the type of `mean`.
  double beta1 = 0;
  double beta2 = 0;
  float epsilon = 0;
  int64_t first = 0;  ///< The place of column 0 among all the weights.

  /// Moments in bf16 are rounded at random, since a small change would otherwise never register. The low half of these
  /// bits is added to the mean's, and the high half to the variance's, before each is cut to 16.
  constexpr uint32_t noise(double updates, int64_t column) const {
    const auto place = static_cast<uint64_t>(first + column);
    uint32_t x = static_cast<uint32_t>(place) * Dropout::spread + static_cast<uint32_t>(place >> 32);
    x = (x ^ (x >> 16)) * Dropout::first_mix + static_cast<uint32_t>(static_cast<int64_t>(updates)) * Dropout::spread;
    x = (x ^ (x >> 13)) * Dropout::second_mix;
    x = (x ^ (x >> 16)) * Dropout::first_mix;
    return x ^ (x >> 15);
  }
};

/// sum += g², and the direction is g / (√sum + epsilon).
struct AdagradArgs {
  UpdateArgs update;
  Tensor sum;  ///< f32 [1, n]
  float epsilon = 0;
};

/// average += (master - average) * share(status.updates), unless the update was skipped.
struct AverageArgs {
  Tensor master;   ///< f32 [1, n]
  Tensor average;  ///< f32 [1, n]
  Tensor status;   ///< UpdateStatus
  double ema = 0;

  /// The masters' share in the new average. It is larger at first, so the average soon forgets the random weights.
  constexpr float share(double updates) const {
    const double early = 9 / (updates + 10);
    return static_cast<float>(early > 1 - ema ? early : 1 - ema);
  }
};

}  // namespace flowtrain::gpu
