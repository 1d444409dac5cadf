#pragma once

// A run's plan says when to log, validate, save and stop. The controller applies it step by step.

#include <optional>

#include "nodes/curriculum/stage.h"
#include "nodes/store/run_state.h"
#include "nodes/training/schedule.h"

namespace flowtrain {

/// When things happen in a run.
struct TrainingPlan {
  std::vector<Stage> stages{{.shares = {1}}};
  std::vector<Interval> until;  ///< The limits that end the run. Empty if only the stages end it.
  Schedule schedule;            ///< With no horizon, it takes the one that the run's state keeps.
  Interval log_every;
  std::optional<Interval> validate_every;  ///< None where there is no validation set.
  bool validate_first = false;             ///< Whether to validate before the first step too.
  Metric metric;
  bool loss_breaks_zeros = true;  ///< Of two validations whose metric is 0, the one with the lower loss is better.
  std::optional<int64_t> patience;
  std::optional<double> target;
  Interval save_every;

  /// Whether the records of an epoch must be counted before the first step.
  bool needs_epoch_length() const;
  /// Why the run is finished: "until", "target" or "patience". Empty if it is not.
  std::string_view end_reason(const RunState& state) const;
  bool finished(const RunState& state) const { return !end_reason(state).empty(); }
  /// Where the run ends, as far as one unit can say it.
  std::vector<Interval> ends() const;
  /// Where the schedule ends. Without one of its own, a cool-down follows `ends`, and the others keep the first
  /// start's.
  std::vector<Interval> horizon(const RunState& state) const;
  /// Whether the mix needs each record's count of tokens.
  bool counts_tokens() const;
  /// The first `until` in this unit, rounded up; the largest number if there is none.
  uint64_t limit(Interval::Unit unit) const;
};

/// Takes what a later look at the datasets has found. Throws if it shows that one has changed.
void update_accounts(std::vector<Account>& accounts, const std::vector<Account>& now);

/// Decides the course of a run, and keeps what it decided in the state. It touches no model, file or clock.
class Controller {
 public:
  struct Step {
    double rate = 0;
    std::optional<float> dropout;  ///< None keeps the model's own dropout.
    std::string_view stage;        ///< The name of the step's stage, if it has one.
    bool begins_stage = false;
  };

  /// What is due after a step, in the order in which to do it.
  struct Due {
    bool log = false;
    bool validate = false;
    bool save = false;
  };

  /// `state` must outlive it.
  Controller(TrainingPlan plan, RunState& state);

  bool finished() const { return plan_.finished(state_); }
  /// Counts the batch as trained on, and says how to train on it.
  Step begin_step(const Batch& batch);
  /// Moves on past a batch, with no step.
  void pass(const Batch& batch);
  /// Ends the step at `seconds` on the run's clock, and returns what is now due.
  Due end_step(double seconds);
  /// Whether the run has validation sets, and has not scored them at this step.
  bool unvalidated() const { return plan_.validate_every && state_.validated_step != state_.progress.steps; }
  /// Whether an earlier start was stopped inside the validation of this step.
  bool owes_validation() const { return plan_.validate_every && state_.owes_validation; }
  bool validates_first() const { return plan_.validate_first && plan_.validate_every && state_.progress.steps == 0; }
  /// Returns whether these scores, of the current step, are the best so far.
  bool judge(const Scores& scores);
  /// Estimates the time left, at the pace since this controller was made. None until there is a pace to go by.
  std::optional<double> seconds_left() const;

 private:
  void follow_trend(double cost);
  void count_uses(const Batch& batch);

  TrainingPlan plan_;
  RunState& state_;
  Progress first_;
  Progress previous_;
  bool ends_stage_ = false;  ///< Whether the last batch ended its stage.
};

}  // namespace flowtrain
