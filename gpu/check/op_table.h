#pragma once

// The cases that every back end is held to. The tests check their gradients by finite differences on the CPU, and
// compare other devices with the CPU. The same comparisons run on a GPU before it trains.

#include <algorithm>
#include <string>

#include "gpu/check/operands.h"
#include "gpu/models/config.h"

namespace flowtrain::gpu {

struct OpCase {
  std::string op;
  std::string variant;
  /// Makes the inputs, runs the op, and gives the results that get a gradient.
  std::function<std::vector<Value>(Tape&, Operands&)> run;

  std::string feature;  ///< What a job must use beside the op, for this case to concern it. It may be empty.

  std::string name() const { return op + ", " + variant; }
};

/// Small cases for every op, with odd sizes and each kernel's edges.
std::vector<OpCase> op_table();
/// The cases in `op_table()` that only recurrent models use.
std::vector<OpCase> recurrent_cases();
/// The cases of LoRA, narrow frozen weights, and the norms of heads.
std::vector<OpCase> fine_tuning_cases();
/// The cases of the SSRU, guided alignment, swish, and a decoder's start from zeros.
std::vector<OpCase> translation_cases();
/// The products of LoRA and of narrow weights, for a layer of these sizes.
std::vector<OpCase> fine_tuning_cases_for(int64_t rows, int64_t in, int64_t out);

/// The sizes of a job's ops.
struct JobShapes {
  int64_t vocabulary = 0;
  int64_t dim = 0;
  int64_t heads = 0;
  int64_t ffn = 0;
  Activation activation = Activation::none;
  int64_t length = 0;  ///< The longest sequence.
  int64_t tokens = 0;  ///< The tokens in one step.
  bool has_source = false;
  bool attention_dropout = false;
  int64_t kv_heads = 0;  ///< 0 for `heads`.
  bool bias = true;
  /// For a recurrent kind, `dim` is the width of what recurs, and `ffn` that of its gates.
  ModelConfig::Kind kind = ModelConfig::Kind::transformer;

  int64_t head_dim = 0;  ///< 0 for dim / heads.
  bool output_bias = false;
  bool equal_lengths = false;  ///< All the sequences of a batch are `length` long.
  /// What the job uses, of the ops and the cases' features that only some jobs do.
  std::vector<std::string> features;

  const ModelTraits& traits() const { return model_kinds.at(static_cast<size_t>(kind)); }
  bool recurrent() const { return traits().recurrent; }
  bool has(std::string_view feature) const { return std::ranges::count(features, feature) > 0; }
  /// Whether a failure of a case of this op is any concern of the job's. `feature` is the case's.
  bool uses(const std::string& op, const std::string& feature) const;
};

/// The case of attention that is most like the job's batches.
OpCase typical_attention(const JobShapes& shapes);

/// The ops that have a fast path, at a job's widths and length, on up to a few thousand of its tokens.
std::vector<OpCase> cases_for(const JobShapes& shapes);

}  // namespace flowtrain::gpu
