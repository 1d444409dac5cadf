#pragma once

// The rest of the program trains, scores and searches with a model through a `Replica`.

#include <array>
#include <functional>
#include <memory>
#include <optional>

#include "gpu/collective/gradient_buckets.h"
#include "gpu/models/carry.h"
#include "gpu/objectives/objective.h"
#include "gpu/optim/optimizer.h"
#include "gpu/search/request.h"
#include "gpu/tape/arena.h"
#include "gpu/token_batch.h"

namespace flowtrain::gpu {

struct StepOutcome {
  LossTotals totals;
  UpdateStatus update;
};

/// One copy of the model and its optimizer, on one device. One thread at a time may use it.
class Replica {
 public:
  struct Options {
    ModelConfig model;
    OptimizerConfig optimizer;
    float label_smoothing = 0;
    uint64_t seed = 0;
    /// Divides the loss by the whole batch's sequences, not by its scored tokens.
    bool normalize_by_sequences = false;
    /// False leaves out gradients and the optimizer. The weights are then zeros until `load_weights`.
    bool trains = true;
    /// Which parameters get first values from the seed. The others are zeros until they are loaded.
    enum class Draws : std::uint8_t { all, adapters, none } draws = Draws::all;
    DType frozen_type =
        DType::f32;              ///< What frozen matrices are held in, where that is narrower than the compute type.
    float guided_alignment = 0;  ///< The weight of the loss on a batch's links.
    DevicePlace shard;           ///< Which shard of the masters and the optimizer's state it keeps, and of how many.
    std::map<std::string, Tensor> borrowed;  ///< Frozen weights to read in place, as for `Parameters::borrow`.
  };

  /// Starts from the first weights that the seed gives.
  Replica(std::unique_ptr<Backend> backend, const Options& options);

  /// Sizes the arena with the worst micro-batch of `tokens` tokens a side, in sequences of `length`, and makes that
  /// the most that one pass takes. Returns false when it does not fit. Call it before the first step.
  /// A replica that does not train sizes it for `evaluate`. With `recompute`, training keeps only each layer's input.
  bool try_micro_tokens(int64_t tokens, int64_t length, bool recompute = false);

  /// From now on, `update` sums the gradient and the totals over all devices, of which this one is at `place`. A step
  /// is then one `accumulate`, whose share may be empty, and an `update`.
  void connect(std::unique_ptr<Collective> collective, const DevicePlace& place,
               int64_t bucket_bytes = GradientBuckets::usual_bytes);
  /// Has ops read the weights to train, or else those to evaluate. Other calls do this as they need to. But with
  /// sharded state it may gather weights, so all devices must then call it together, before they evaluate or are
  /// loaded.
  void choose_weights(bool training);
  /// Throws if a sum over the devices has failed. Call it after waiting for the device, and before trusting what came.
  void check_sums() const {
    if (buckets_) buckets_->collective().check();
  }
  /// Ends all waits for the other devices. Any thread may call it.
  void abandon() const {
    if (buckets_) buckets_->collective().abandon();
  }

  /// Adds the gradient of a share of the batch, whose loss is divided by the whole batch's scored tokens or sequences.
  /// The step's number keys the dropout, whose rate is the model's unless one is given.
  void accumulate(const TokenBatch& batch, Share share, int64_t step, std::optional<float> dropout = {});
  /// Applies what was accumulated. The result waits for the device, so call it as late as you can.
  std::function<StepOutcome()> update(double rate);
  /// Scores a share with no dropout and no smoothing. Not between `accumulate` and `update`.
  LossTotals evaluate(const TokenBatch& batch, Share share);
  /// The log-probability of each sequence's scored targets, with no dropout and no smoothing. Not between `accumulate`
  /// and `update`. ELMo's scores, here and elsewhere, are the mean of its two directions.
  std::vector<double> log_probabilities(const TokenBatch& batch);
  /// ELMo's vectors for each sentence: [the words' own and each layer's, words, forward and then backward channels].
  /// With `carry_state`, each sentence begins with the state that the one before it left, over all calls.
  std::vector<std::vector<float>> embed(const PackedTokens& sentences, const Lexicon& words, bool carry_state);
  /// For each target token of each pair, the place in the source that the model's aligning head weighs most. That
  /// head is the first of the last layer's attention to the source. Not between `accumulate` and `update`.
  PackedTokens align(const TokenBatch& batch);
  /// The results of each request, in order. Takes any number of requests, and batches them
  /// to fit the device. The caller keeps within learned positions: the decoder reads the prompt's length plus
  /// `most_tokens`. Not between `accumulate` and `update`.
  std::vector<SearchResults> search(std::span<const SearchRequest> requests, const SearchOptions& options);

  /// Copies the weights and the optimizer's state to the host. With `ema`, the weights are the average, which
  /// `evaluate` and `search` also use, and the optimizer's tensors include the trained weights, as `trained.NAME`.
  /// The state must not be sharded.
  Snapshot snapshot() const;
  /// How many values a snapshot of a replica that trains has.
  int64_t snapshot_values() const { return optimizer_.value().snapshot_values(); }
  /// What a stream's lanes carry, as tensors that `restore` takes among the optimizer's.
  std::vector<HostTensor> carried() const { return carried_.save(); }
  /// Takes a snapshot that was made with or without `ema`.
  void restore(Snapshot snapshot) { restore(std::array{this}, lazy(std::move(snapshot))); }
  /// Has each of some replicas that train take what it holds of a snapshot. It reads each piece once, in a fixed order.
  static void restore(std::span<Replica* const> replicas, const LazySnapshot& snapshot);
  /// Sets the weights that train, and their average, in the same way.
  static void restore_weights(std::span<Replica* const> replicas, const std::vector<LazyTensor>& weights);
  /// Sets the weights and their average. Throws, naming the tensor, when one is missing or has another shape.
  void load_weights(const std::vector<HostTensor>& weights);
  /// Sets the frozen weights too, a piece at a time. A parameter that has no tensor is an error, unless `may_lack` it.
  void load_weights(const std::vector<LazyTensor>& weights, const std::function<bool(const Parameter&)>& may_lack);

  Backend& backend() const { return *backend_; }
  const Optimizer& optimizer() const { return optimizer_.value(); }
  Parameters& parameters() { return parameters_; }
  int64_t activation_bytes() const { return arena_.capacity(); }
  Stopwatch& stopwatch() { return stopwatch_; }

 private:
  /// How passes run, and what they give beside the totals.
  struct PassOptions {
    Tape::Options tape;
    std::shared_ptr<const Objective> objective = next_token();
    std::vector<double>* log_probabilities = nullptr;
    PackedTokens* alignments = nullptr;  ///< If set, the pass only aligns.
  };

  PassOptions training(int64_t step, std::optional<float> dropout) const;
  void run_passes(const TokenBatch& batch, Share share, const PassOptions& pass_options);
  void run_pass(const TokenBatch& batch, Share share, const PassOptions& pass_options, bool last = false);
  /// Runs the pass, and appends each of its sequences' alignment.
  void align_pass(Tape& tape, Pass pass, const TokenBatch& batch, Share share, PackedTokens& alignments);
  /// Queues a download of the loss totals, and starts the next step afresh.
  std::function<LossTotals()> end_step();

  std::unique_ptr<Backend> backend_;
  Options options_;
  Parameters parameters_;
  std::unique_ptr<Model> model_;
  std::optional<Optimizer> optimizer_;  // Empty in a replica that does not train.
  DeviceBuffer totals_;
  Arena arena_;
  PackedWeights packed_;
  Carry carried_;
  Carry held_out_carried_;
  Stopwatch stopwatch_{*backend_};
  bool in_step_ = false;
  double attention_flops_ = 0;  // Attention's operations in the step under way.
  int64_t micro_tokens_ = INT32_MAX;
  bool recompute_ = false;
  std::optional<GradientBuckets> buckets_;  // Last, so that a sum that hangs ends before memory is freed.
};

}  // namespace flowtrain::gpu
