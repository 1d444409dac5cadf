#include "nodes/training/trainer.h"

#include <fmt/core.h>

#include <cmath>
#include <stdexcept>

#include "nodes/common/log.h"

namespace flowtrain {
namespace {

void check_finite(double value, std::string_view what, int64_t step) {
  if (std::isfinite(value)) return;
  throw std::runtime_error(
      fmt::format("the {} is not finite at step {}. No checkpoint holds that step.\n  Lower optimizer.rate, lengthen "
                  "optimizer.warmup, or set optimizer.clip.",
                  what, step));
}

}  // namespace

Trainer::Trainer(const TrainingPlan& plan, const Parts& parts)
    : parts_(parts),
      state_(parts.state),
      controller_(plan, parts.state),
      seconds_(state_.progress.seconds),
      saved_step_(state_.progress.steps) {}

void Trainer::train(const Ports& ports) {
  // A fault in a held-out set must show before the first step.
  if (ports.validations) ports.validations->await_reader();

  const std::stop_token interrupt = parts_.interruption.token();
  while (!controller_.finished()) {
    const std::optional<Batch> batch = ports.batches.next(interrupt);
    if (!batch || interrupt.stop_requested()) break;
    if (batch->empty()) {
      controller_.pass(*batch);
      moved_ = true;
    } else {
      take_step(ports, *batch);
    }
  }

  settle();
  // A run that was stopped, and whose `until` was then lowered, has yet to be validated at its end.
  const bool validate = controller_.finished() && controller_.unvalidated();
  if (validate) run_validation(ports);
  if (validate || moved_ || saved_step_ != state_.progress.steps) save(ports);
}

void Trainer::take_step(const Ports& ports, const Batch& batch) {
  if (!ticked_) {
    parts_.interruption.begin_training();
    ticked_ = Clock::now();
  }
  const Controller::Step step = controller_.begin_step(batch);
  auto outcome = parts_.replicas.train(batch.tokens, state_.progress.steps, step.rate, step.dropout);
  // Only now that the devices have this step to work on do we wait for the one before.
  settle();
  const int64_t tokens = batch.tokens.target_tokens();
  const Controller::Due due = controller_.end_step(tick(true));
  pending_ = {std::move(outcome),
              {state_.progress, tokens, step.rate, step.stage, step.begins_stage, state_.train_seconds, due.log}};
  if (!due.validate && !due.save) return;

  settle();
  tick(true);
  const bool best = due.validate && run_validation(ports);
  if (best || due.save) save(ports);
}

void Trainer::settle() {
  if (!pending_) return;
  const gpu::StepOutcome outcome = pending_->outcome();
  Metrics::Step step = pending_->step;
  pending_.reset();
  check_finite(outcome.totals.loss, "loss", step.progress.steps);
  check_finite(outcome.update.gradient_norm, "gradient", step.progress.steps);

  step.loss = outcome.totals.loss;
  step.gradient_norm = outcome.update.gradient_norm;
  step.seconds_left = controller_.seconds_left();
  parts_.metrics.add(step);
}

double Trainer::tick(bool training) {
  if (!ticked_) return seconds_;
  const Clock::time_point now = Clock::now();
  const double seconds = std::chrono::duration<double>(now - *std::exchange(ticked_, now)).count();
  if (training) state_.train_seconds += seconds;
  return seconds_ += seconds;
}

bool Trainer::run_validation(const Ports& ports) {
  ports.validations->put({state_.progress.steps});
  ports.validations->await_reader();
  tick(false);
  const bool best = controller_.judge(scores_);
  parts_.metrics.add("valid", state_.progress.steps, scores_, best);
  return best;
}

void Trainer::save(const Ports& ports) {
  ports.saves.await_reader();
  // Otherwise the clock moves with steps alone, so that time cannot end a run between two of them.
  if (controller_.finished()) state_.progress.seconds = seconds_;
  SaveRequest request{state_};
  if (saved_step_ != state_.progress.steps) request.snapshot = parts_.replicas.snapshot();
  saved_step_ = state_.progress.steps;
  ports.saves.put(std::move(request));
}

void Trainer::validate(const std::vector<HeldOutInlet>& sets, const graph::Inlet<ValidateRequest>& requests,
                       MemoryBudget& budget) {
  MemoryLease lease(budget, "the held-out data", "use smaller held-out sets");
  for (const HeldOutInlet& set : sets) {
    auto& batches = (set.dataset->role == "valid" ? valid_sets_ : test_sets_)[set.dataset->name];
    while (std::optional<Batch> batch = set.batches.next()) {
      lease.grow(batch->bytes());
      batches.push_back(std::move(batch->tokens));
    }
  }
  while (const std::optional<ValidateRequest> request = requests.next()) scores_ = score(valid_sets_, request->step);
}

Scores Trainer::score(const Sets& sets, int64_t step) const {
  Scores scores;
  for (const auto& [name, batches] : sets) {
    scores[name] = parts_.replicas.score(batches);
    check_finite(scores[name].loss, "held-out loss on " + name, step);
  }
  return scores;
}

void Trainer::checkpoint(const graph::Inlet<SaveRequest>& requests) const {
  while (const std::optional<SaveRequest> request = requests.next()) {
    parts_.file_system.sync(parts_.metrics.path());  // The state gives its length.
    if (request->snapshot) {
      parts_.checkpoints.save(request->state, *request->snapshot, parts_.vocabularies);
    } else {
      parts_.checkpoints.replace_state(request->state);
    }
    log::routine(fmt::format("saved {}", parts_.checkpoints.path_of(request->state.progress.steps).string()));
  }
}

Scores Trainer::test() {
  if (test_sets_.empty()) return {};
  const int64_t step = state_.best_step != 0 ? state_.best_step : state_.progress.steps;
  if (step != state_.progress.steps)
    parts_.replicas.load_weights(Checkpoint(parts_.checkpoints.path_of(step)).weights());
  Scores scores = score(test_sets_, step);
  parts_.metrics.add("test", step, scores, false);
  parts_.file_system.sync(parts_.metrics.path());
  return scores;
}

}  // namespace flowtrain
