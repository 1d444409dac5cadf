#pragma once

// The fused ops that models are written in. Each runs forward at once and, in training, records its backward.
// Every result must be used by a later op, except where a comment says otherwise.

#include "gpu/tape/tape.h"
#include "gpu/token_batch.h"

namespace flowtrain::gpu {

/// Packed token sequences on the device.
struct Tokens {
  Tensor ids;        ///< i32 [1, rows]
  Tensor positions;  ///< i32 [1, rows]: each token's place in its sequence.
  Sequences sequences;
  int64_t first_row = 0;  ///< The place of the first token in the global batch.
};

/// Uploads `ids`, which divide into sequences as that share of `side` does.
Tokens upload_tokens(Tape& tape, std::span<const int32_t> ids, const PackedTokens& side, Share share);

struct EmbedOptions {
  float scale = 1;                 ///< Multiplies the token's vector, but not its position's.
  Parameter* positions = nullptr;  ///< [positions, dim]; sinusoids without it.
  bool tokens_only = false;        ///< Leaves out the positions and the scale.
  SinusoidKind sinusoids = SinusoidKind::interleaved;
  bool zero_start = false;  ///< The first token of each sequence has a vector of zeros, and so only its position.
};
/// Embeds the tokens as [rows, dim], from `table`: [vocabulary, dim].
Value embed(Tape& tape, const Tokens& tokens, Parameter& table, const EmbedOptions& options);

/// Gathers the rows of `x` that `rows` lists: an i32 [1, count] with none twice. No other op may use `x`.
Value take_rows(Tape& tape, Value x, const Tensor& rows);
/// Gathers the rows of `x` that `rows.ids` lists. A row may come many times, and other ops may use `x`.
Value look_up(Tape& tape, Value x, const Tokens& rows);

/// activation(x · weightᵀ + bias), with `weight`: [out, in]. The bias is optional.
/// SwiGLU gives out / 2 columns: the first half of the product gates the second.
Value linear(Tape& tape, Value x, Parameter& weight, Parameter* bias, Activation activation = Activation::none);
/// Applies an activation as an op of its own. No other op may use `x`.
Value activate(Tape& tape, Value x, Activation activation);

/// Says that the ops that read the result of `activate(x, swiglu)` have all run. Its memory is then free until their
/// backwards need it.
void release_swiglu(Tape& tape, Value x, Value result);

/// LoRA's pair of matrices, which adds scale * dropout(x) · aᵀ · bᵀ to some columns of a linear layer's output.
struct Adapter {
  Parameter* a = nullptr;  ///< [rank, in]
  Parameter* b = nullptr;  ///< [columns, rank]
  int64_t first_column = 0;
  float scale = 1;
  float dropout = 0;
};

/// Adds the adapter's term to `out`, in place. No earlier op may use `out`, or need its values for its backward.
void adapt(Tape& tape, Value x, const Adapter& adapter, Value out);

/// The tokens that each row may be followed by.
struct Shortlists {
  Tensor lists;  ///< i32 [any, any]: each a list of tokens, and then -1s. Left out for the whole vocabulary.
  Tensor rows;   ///< i32 [1, rows]: each row's list.
};

/// x · weightᵀ + bias, in f32 on every device. With shortlists, a column is a place in the row's list. It has no
/// backward.
Tensor logits(Tape& tape, Value x, const Parameter& weight, const Parameter* bias = nullptr,
              const Shortlists& shortlists = {});

/// What `dropout_add` and `add_norm` compute first: base + dropout(x).
struct Sum {
  Value x = nullptr;
  Value base = nullptr;  ///< Optional.
  float dropout = 0;
};
Value dropout_add(Tape& tape, const Sum& sum);

struct Normed {
  Value sum = nullptr;  ///< May go unused.
  Value normed = nullptr;
};
/// Computes base + dropout(x) and its layer norm; or, without a bias, its RMS norm.
Normed add_norm(Tape& tape, const Sum& sum, Parameter& gain, Parameter* bias, float epsilon);

/// Gives each head in some columns of `x` its own RMS norm, in place. `gain` is as wide as a head. No earlier op may
/// use those columns, or need their values for its backward.
void norm_heads(Tape& tape, Value x, int64_t first_column, int64_t heads, Parameter& gain, float epsilon);

/// Gives the first `cols` columns of `x` their rotary positions, in place, as RotateArgs defines them.
/// No earlier op may use `x`, or need its values for its backward.
void rotate(Tape& tape, Value x, int64_t cols, const Tensor& positions, const Tensor& frequencies);

/// Where a search keeps the keys and values of one kind of attention, and what the current pass does with them.
struct KeyCache {
  std::vector<Tensor> layers;  ///< Each [slots, 2 * key channels], or an SSRU's cells as f32 [slots, dim].
  Tensor new_slots;            ///< i32 [1, key rows]: where this pass's keys go.
  CachedKeys seen;             ///< Left out in the first pass, which attends as training does.
  Tensor previous_slots;  ///< For an SSRU, i32 [1, rows]: where each row's last cell lies. Left out in the first pass.
};

struct AttentionOptions {
  Sequences queries;
  Sequences keys;
  int64_t heads = 1;
  int64_t kv_heads = 0;  ///< 0 for `heads`.
  bool causal = false;
  float dropout = 0;
  const KeyCache* cache = nullptr;  ///< Never in training.
  size_t layer = 0;                 ///< The index into `cache->layers`.
};
/// `q` is [query rows, dim] and `kv` is [key rows, 2 * key channels]; or both are one value with all those columns.
/// No other op may use them. `kv` is null where the cache has all the keys.
Value attention(Tape& tape, Value q, Value kv, const AttentionOptions& options);

/// Runs an SSRU along each of the sequences, as SsruArgs defines it. No other op may use `input` or `forget`. In a
/// search, the cells go on from those in layer `layer` of the cache, and are stored there.
Value ssru(Tape& tape, Value input, Value forget, const Sequences& sequences, const KeyCache* cache = nullptr,
           size_t layer = 0);

/// What a pass does with the weights of the head of attention that aligns a target with its source.
struct Alignment {
  Tensor weights;  ///< f32 [query rows, the longest source], optional: receives the weights.
  // The rest is for guided alignment in training, as AlignBackwardArgs defines it.
  Tensor link_offsets;  ///< Left out for no guidance.
  Tensor links;
  float weight = 0;
  float scale = 1;  ///< The gradient is that of `scale` times the summed loss.
  Tensor totals;    ///< LossTotals, which the backward adds to.
};
/// Does with the first head what `links` asks. The `attention` of the same arguments must follow, and `q` is not
/// `kv`.
void align(Tape& tape, Value q, Value kv, const AttentionOptions& options, const Alignment& links);

struct Loss {
  Tensor targets;  ///< i32 [1, rows]
  float smoothing = 0;
  float scale = 1;    ///< The gradient is that of `scale` times the summed loss.
  Tensor totals;      ///< LossTotals, which the op adds to.
  Tensor row_losses;  ///< f32 [1, rows], optional: receives each row's negative log-likelihood.
};
/// The cross-entropy of softmax(x · weightᵀ + bias). It holds only a chunk of the logits at a time, so it makes its
/// gradients at once, and no later op may use `x`.
void linear_xent(Tape& tape, Value x, Parameter& weight, const Loss& loss, Parameter* bias = nullptr);

}  // namespace flowtrain::gpu
