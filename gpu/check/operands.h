#pragma once

// Makes the repeatable random inputs on which the op table's cases run.

#include <deque>
#include <functional>
#include <vector>

#include "gpu/floats.h"
#include "gpu/host_tensor.h"
#include "gpu/ops/ops.h"

namespace flowtrain::gpu {

/// Values between -scale and scale that bf16 holds exactly, so that every back end starts from the same.
std::vector<float> random_floats(const Random& random, int64_t count, float scale = 1);

/// Random inputs for one op. Each depends only on how many were made before it.
class Operands {
 public:
  /// May change the values of the input with that number, before they are uploaded.
  using Nudge = std::function<void(size_t input, std::vector<float>& values)>;

  Operands(Tape& tape, Nudge nudge) : tape_(tape), nudge_(std::move(nudge)) {}

  /// Rounds an input's values to `offset` plus a multiple of `step`, unless that is 0.
  struct Grid {
    float step;
    float offset;
  };

  // Inputs, which have gradients.
  Value value(int64_t rows, int64_t cols, Grid grid = {});
  /// A weight matrix whose values are small enough that a product with a `value` stays near 1.
  Parameter& matrix(int64_t rows, int64_t cols, Grid grid = {});
  Parameter& vector(int64_t size, Grid grid = {});

  /// A frozen matrix that is held in `type`. It is no input, and has no gradient.
  Parameter& frozen(int64_t rows, int64_t cols, DType type);
  /// An input without a gradient, for an op that has no backward. `type` is f32 or the compute type.
  Tensor constant(int64_t rows, int64_t cols, DType type);
  Sequences sequences(const std::vector<int32_t>& lengths);
  /// Random token sequences of these lengths. Low ids are common, as in text.
  Tokens tokens(const std::vector<int32_t>& lengths, int64_t vocabulary);
  Loss loss(int64_t rows, int64_t vocabulary, float smoothing);

  /// Adds an output that is no Value, and so gets no gradient.
  void report(const std::string& name, std::vector<float> values) { reports_.push_back({name, {}, std::move(values)}); }
  const std::vector<HostTensor>& reports() const { return reports_; }

  /// Each input's gradient, in the order of their making.
  std::vector<HostTensor> gradients() const;
  /// The totals that the op added to its `Loss`. They are zeros unless `loss` was called.
  LossTotals totals() const;

  static constexpr float loss_scale = 0.25F;

 private:
  struct Input {
    Value value = nullptr;
    Parameter* parameter = nullptr;
  };

  std::vector<float> next_values(int64_t count, float scale, Grid grid);
  Parameter& load(Parameter& declared, float scale, Grid grid);
  Tensor ids(int64_t count, int64_t vocabulary);

  Tape& tape_;
  Nudge nudge_;
  std::vector<Input> inputs_;
  std::vector<HostTensor> reports_;
  uint64_t constants_ = 0;
  std::deque<Parameters> parameters_;
  DeviceBuffer totals_;
};

}  // namespace flowtrain::gpu
