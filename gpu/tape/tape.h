#pragma once

// Implements reverse-mode automatic differentiation: ops make their results on a tape, which then runs their backwards.

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "gpu/backend.h"
#include "gpu/tape/arena.h"
#include "gpu/tape/packed_weights.h"
#include "gpu/tape/parameters.h"
#include "gpu/tape/stopwatch.h"

namespace flowtrain::gpu {

/// An op's result, [tokens, channels], which lives as long as its Tape.
struct Result {
  Tensor data;
  Tensor gradient;        ///< Left out until something writes it.
  int64_t first_row = 0;  ///< The place of row 0 in the global batch.
  bool released = false;  ///< `data` has only its shape left.
  bool pinned = false;    ///< A recomputation will read `data`, so it is never released.
};
using Value = Result*;

/// One pass of a model over one micro-batch: an eager tape. Ops run their kernels at once and, in training, leave
/// their backward here. Starting a Tape ends the one before it on the same arena.
class Tape {
 public:
  struct Options {
    bool training = false;
    Random dropout;                     ///< Keys the masks. All micro-batches of one optimizer step share it.
    std::optional<float> dropout_rate;  ///< Overrides ModelConfig::dropout.
    Stopwatch* stopwatch = nullptr;
    bool recompute = false;           ///< Whether `segment` trades time for memory.
    PackedWeights* packed = nullptr;  ///< Optional, and only outside training.
  };

  /// What an op leaves on the tape.
  struct Entry {
    std::vector<Parameter*>
        parameters;              ///< The parameters whose gradients the op writes. Null and frozen ones are ignored.
    std::vector<Value> results;  ///< The op's results, which are freed after its backward.
    std::function<void()> backward;
  };

  Tape(Backend& backend, Arena& arena, const Options& options);

  Backend& backend() const { return backend_; }
  Arena& arena() const { return arena_; }
  bool training() const { return options_.training; }
  float dropout_rate(float configured) const { return options_.dropout_rate.value_or(configured); }

  /// Runs a product whose right operand is `weight` transposed.
  void multiply(const MatmulArgs& product, const Parameter& weight) const {
    backend_.matmul(options_.packed != nullptr ? options_.packed->use(product, weight) : product);
  }

  Value result(int64_t rows, int64_t cols, int64_t first_row);
  /// A result with the rows of `like`.
  Value result(Value like, int64_t cols) { return result(like->data.rows, cols, like->first_row); }
  /// Outside training, lets later ops reuse the memory of every result but these.
  void release_all_but(std::initializer_list<Value> kept);
  /// Lets later ops reuse the memory of a result whose values no later op reads, and no backward.
  void release(Value value);
  /// Releases a result whose values only the backwards of the ops so far will read. Before those run, `refill` computes
  /// the values again.
  void release_until_backward(Value value, std::function<void()> refill);

  /// Runs `ops`, which read only `inputs`, and returns the results that they pass on. With `recompute`, all their other
  /// results are freed at once, and `ops` is called again in the backward pass, with the same dropout. Segments do not
  /// nest, and no two share a parameter.
  std::vector<Value> segment(const std::vector<Value>& inputs, const std::function<std::vector<Value>()>& ops);

  /// Uploads `values` to the arena, as i32 [1, size].
  Tensor upload(std::span<const int32_t> values);
  /// Uploads `values` to the arena, as f32 [1, size].
  Tensor upload(std::span<const float> values);
  /// A fresh mask for the rows of `x`, told from the pass's other masks by the order of the calls. Outside training
  /// it drops nothing.
  Dropout dropout(float rate, Value x);

  /// Where to put a gradient, and whether to add to it.
  Gradient gradient_for(Value value);
  static Gradient gradient_for(Parameter& parameter);
  /// A parameter's gradient, for a kernel that can only add. It is zeros, unless something has written it.
  Tensor gradient_to_add_to(Parameter& parameter) const;

  /// Leaves an op's backward on the tape. `op` is a literal, under which the profile counts the time since the op
  /// before.
  void record(std::string_view op, Entry entry);
  /// Counts the time since the last lap under `op` in the profile. It is for an op that makes its gradients at once, or
  /// a part that is no op.
  void lap(std::string_view op, Phase phase) const {
    if (options_.stopwatch != nullptr) options_.stopwatch->lap(op, phase);
  }
  /// Runs the tape in reverse. `completed` hears of each parameter once the last write to its gradient is queued.
  void backward(const std::function<void(Parameter&)>& completed = {});

 private:
  /// Runs the backwards of the newest entries, until `depth` are left.
  void unwind(size_t depth);

  Backend& backend_;
  Arena& arena_;
  Options options_;
  uint64_t masks_ = 0;
  std::function<void(Parameter&)> completed_;
  std::deque<Result> results_;
  std::vector<Value> held_;  // The results that were not released.
  std::vector<std::pair<std::string_view, Entry>> entries_;
};

}  // namespace flowtrain::gpu
