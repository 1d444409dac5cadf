#pragma once

// The training loop is here, with the requests that it sends to the validate and checkpoint nodes.

#include <chrono>

#include "graph/graph.h"
#include "graph/ports.h"
#include "nodes/common/interruption.h"
#include "nodes/inference/held_out_sets.h"
#include "nodes/store/checkpoints.h"
#include "nodes/store/metrics.h"
#include "nodes/training/controller.h"
#include "nodes/training/train_nodes.h"

namespace flowtrain {

/// A request from the train node to the validate node, which has the replicas until it asks for the next request.
struct ValidateRequest {
  int64_t step = 0;
  bool finished = false;  ///< Whether this is the run's last validation.

  size_t bytes() const { return sizeof(*this); }
};

/// A request from the train node to the checkpoint node, which writes the checkpoint while training goes on.
struct SaveRequest {
  RunState state;
  std::optional<gpu::LazySnapshot> snapshot;  ///< None when the step is on disk, and only its state has changed.

  /// One snapshot is part of the model's memory, and there is never a second.
  size_t bytes() const { return sizeof(*this); }
};

/// The weights no longer give a finite loss or gradient.
class Diverged : public std::runtime_error, public graph::KeepsItsType {
 public:
  Diverged(const std::string& message, bool at_start) : std::runtime_error(message), at_start_(at_start) {}

  /// Whether the weights were bad from this start's first step on, which puts the blame on the checkpoint that it
  /// resumed.
  bool at_start() const { return at_start_; }

 private:
  bool at_start_;
};

/// The bodies of the train, validate and checkpoint nodes, each for a thread of its own. They carry out what the
/// controller decides.
class Trainer {
 public:
  /// What the trainer works with. All of it must outlive the trainer.
  struct Parts {
    RunState& state;
    Replicas& replicas;
    const Vocabularies& vocabularies;
    HeldOutSets& held_out;
    Checkpoints* checkpoints;  ///< Null on every rank but the first, as is `metrics`.
    FileSystem& file_system;
    Metrics* metrics;
    Interruption& interruption;
    /// The run has diverged before, and could go back further. So weights far worse than guessing are not trained on.
    bool distrusts_weights = false;
  };

  struct Ports {
    TrainNodes devices;
    std::optional<graph::Outlet<ValidateRequest>> validations;  ///< None where there is no held-out set.
    graph::Outlet<SaveRequest> saves;
  };

  /// `plan` must outlive it.
  Trainer(const TrainingPlan& plan, const Parts& parts);

  /// The outputs of the last validation, as the log has them. Call it only once the graph has ended.
  const std::string& samples() const { return samples_; }

  /// Trains until the plan or the batches end, or an interruption, and saves. A step whose gradient is not finite
  /// changes no weight, and several in a row throw Diverged. So do weights whose loss is not finite, which are never
  /// saved.
  /// If a validation fails, it saves the steps before it throws.
  void train(const Ports& ports);
  /// Takes in all of the held-out sets, and only then answers requests.
  void validate(const std::vector<HeldOutInlet>& sets, const graph::Inlet<ValidateRequest>& requests,
                MemoryBudget& budget);
  void checkpoint(const graph::Inlet<SaveRequest>& requests) const;

  /// Once the graph has ended: scores the test sets with the best checkpoint, which the replicas then hold.
  /// None if an interruption cuts that short.
  std::optional<Scores> test();

  /// Whether an interruption has cut a validation short, which the next start then makes up for.
  bool cut_short() const { return cut_short_; }

 private:
  using Clock = std::chrono::steady_clock;

  /// A step that is queued on the devices.
  struct Pending {
    std::function<gpu::StepOutcome()> outcome;
    Metrics::Step step;
    // These tell the step's batch from others.
    uint64_t digest = 0;
    int64_t sequences = 0;
    std::vector<int32_t> first_target;
  };

  /// Whether every rank has its next batch, and none has had a signal. Throws if their batches differ.
  bool all_go_on(const Batch* batch);
  void take_step(const Ports& ports, const Batch& batch, const Controller::Step& step);
  /// Waits for the pending step, if there is one, and records it.
  void settle();
  void skip(const Pending& pending);
  /// Counts the time since the last call, and gives the run's seconds, by the clock of rank 0.
  double tick(bool training);
  /// What comes before this start's first step.
  void begin(const Ports& ports);
  /// Returns whether the scores are the best so far.
  bool run_validation(const Ports& ports);
  void warn_of_still_metric();
  /// The loss of the weights as they are now.
  double loss_on(const Batch& batch);
  /// Whether the weights give a loss that is not finite. Each step's are tried once.
  bool ruined();
  /// Whether the weights that this start began with were already beyond repair.
  bool began_ruined() const;
  /// The loss of a model that knows nothing.
  double guessing() const;
  void warn_if_worse_than_at_first();
  void save(const Ports& ports);
  void write(const SaveRequest& request) const;
  Scores score(const std::string& role, int64_t step, bool finished) const;

  const TrainingPlan& plan_;
  Parts parts_;
  RunState& state_;
  Controller controller_;
  std::optional<Pending> pending_;
  std::optional<Clock::time_point> ticked_;
  double seconds_;
  int64_t saved_step_;
  bool moved_ = false;  ///< The cursor has moved with no step.
  bool cut_short_ = false;
  bool saves_before_validating_ = false;
  // These members cover only this start, and not the whole run.
  bool updated_ = false;       ///< Some step has changed the weights.
  int64_t checked_step_ = -1;  ///< The last step at which the loss was seen to be finite.
  double last_rate_ = 0;
  int still_validations_ = 0;  ///< How many validations in a row have had a metric of 0.
  std::shared_ptr<const Batch> last_batch_;
  std::shared_ptr<const Batch> first_batch_;  ///< The run's first batch, or null if an earlier start trained on it.
  double first_loss_ = INFINITY;              ///< The loss of this start's first step that changed the weights.

  // The validate node's answer.
  std::exception_ptr failure_;
  Scores scores_;
  std::string samples_;
};

}  // namespace flowtrain
