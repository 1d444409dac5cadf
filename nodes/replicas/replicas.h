#pragma once

// Training, scoring and search reach the model on all devices through `Replicas`.

#include "gpu/replica/replica.h"
#include "nodes/batching/batch.h"
#include "nodes/replicas/devices.h"
#include "nodes/scoring/scores.h"

namespace flowtrain {

/// What every device needs to know of a step, beside its batch.
struct StepOrder {
  int64_t step = 0;
  double rate = 0;
  std::optional<float> dropout;

  size_t bytes() const { return sizeof(*this); }
};

/// The copies of the model that work together: here, one for each of this process's devices. Every rank must make the
/// same calls. One thread at a time may use it, but for `train_on` and `abandon`.
class Replicas {
 public:
  /// `choices` is as for `make_backends`. If `options` has several shards, each device gets its own.
  Replicas(const DeviceOptions& devices, const gpu::JobShapes& shapes, const gpu::Replica::Options& options,
           std::vector<std::string>& choices);
  Replicas(Replicas&&) = default;
  ~Replicas();

  /// How many devices the run has, over all machines.
  int64_t devices() const { return range_.total; }
  gpu::Machines& machines() const { return *machines_; }

  /// Makes passes of this size the largest, if they fit on every device of every rank. Returns whether they do.
  bool try_passes(int64_t tokens, int64_t length, bool recompute);

  /// Queues one device's part of an optimizer step. Each device needs a thread for it. The result is the whole step's,
  /// and waits for the devices; call it between steps. Throws gpu::Abandoned if another device fails.
  std::function<gpu::StepOutcome()> train_on(size_t device, const gpu::TokenBatch& batch, const StepOrder& order);
  /// Says that some device will not come to its next step.
  void abandon() const;
  /// A step on all the devices.
  std::function<gpu::StepOutcome()> train(const gpu::TokenBatch& batch, const StepOrder& order);

  // `score` and `search` share their work among all devices. If one rank fails, all throw. If one is interrupted, all
  // throw gpu::Interrupted.
  Score score(std::span<const gpu::TokenBatch> batches, const std::stop_token& interrupt = {});
  std::vector<gpu::SearchResults> search(std::span<const gpu::SearchRequest> requests,
                                         const gpu::SearchOptions& options);
  /// This process's first replica, for work that is not shared.
  gpu::Replica& first() { return *replicas_.front(); }

  /// Whether `lend_snapshot` gives a copy, which may be kept while training goes on.
  bool copies_snapshots() const;
  /// Calls `use` with the weights and the optimizer's state, on rank 0 alone. Unless it is a copy, the snapshot reads
  /// from the devices, on any one thread, and only until `use` returns.
  void lend_snapshot(const std::function<void(gpu::LazySnapshot)>& use) const;
  /// `restore` and `restore_weights` give rank 0's argument to every replica, and ignore those of the other ranks.
  void restore(gpu::LazySnapshot snapshot);
  void restore_weights(std::vector<gpu::LazyTensor> weights);
  /// Gives each of this process's replicas these weights, frozen ones too. Every rank reads its own files.
  void load_weights(const std::vector<gpu::LazyTensor>& weights,
                    const std::function<bool(const gpu::Parameter&)>& may_lack);

  /// The load of each of this process's devices. Any thread may call it.
  std::vector<gpu::DeviceLoad> loads() const;
  /// Adds the last timed step to what `loads` reports, and waits for the devices if need be. Call it only once
  /// training has ended well.
  void settle_loads() const;

  /// About what a snapshot takes.
  int64_t snapshot_bytes() const;
  /// For the log: the model's size and the devices.
  std::string description();

 private:
  void on_each(const std::function<void(size_t, gpu::Replica&)>& work) const;
  /// Runs `work` on each of this process's replicas at once. Every rank throws if any does, so that they stay in step.
  void on_each_together(const std::function<void(size_t, gpu::Replica&)>& work) const;
  /// Has every device read the weights to train, or else those to evaluate.
  void choose_weights(bool training) const;
  std::vector<gpu::Replica*> all() const;
  gpu::Share share_of(const gpu::TokenBatch& batch, size_t device) const;
  /// Each lane's state, from the device that trains it.
  std::vector<gpu::HostTensor> carried() const;

  gpu::Machines* machines_;
  DeviceRange range_;
  bool sharded_;
  std::vector<std::unique_ptr<gpu::Replica>> replicas_;
};

}  // namespace flowtrain
