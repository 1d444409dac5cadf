#include "nodes/training/trainer.h"

#include <fmt/core.h>

#include <cmath>
#include <stdexcept>

#include "nodes/common/io/checksum.h"
#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/training/step_loop.h"

namespace flowtrain {
namespace {

/// So many steps in a row whose gradient is not finite end the run.
constexpr int64_t most_skips = 5;
constexpr std::string_view steady_it = "Lower optimizer.rate, lengthen optimizer.warmup, or set optimizer.clip.";

/// The longest held-out record that is sure to be scored in moments.
constexpr int64_t quickly_scored = 16384;

std::string not_finite(std::string_view what, int64_t step) {
  return fmt::format("the {} is not finite at step {}. No checkpoint holds that step.\n  {}", what, step, steady_it);
}

}  // namespace

Trainer::Trainer(const TrainingPlan& plan, const Parts& parts)
    : plan_(plan),
      parts_(parts),
      state_(parts.state),
      controller_(plan, parts.state),
      seconds_(state_.progress.seconds),
      saved_step_(state_.progress.steps) {
  // This start begins with a validation or a test, and a signal during that must leave a report.
  if (controller_.owes_validation() || (state_.progress.steps > 0 && controller_.finished()))
    parts_.interruption.begin_training();
}

void Trainer::begin(const Ports& ports) {
  if (!ports.validations) return;
  // A fault in a held-out set must show before the first step.
  ports.validations->await_reader();
  const int64_t longest = parts_.held_out.longest();
  if (state_.progress.steps == 0 && longest > state_.micro_tokens) parts_.held_out.try_longest();
  // No signal can cut one record's scoring short, and a scheduler would not wait for it.
  saves_before_validating_ = longest > quickly_scored;
  if (controller_.validates_first()) {
    run_validation(ports);
    state_.origin_scores = scores_;
  }
  if (!controller_.owes_validation()) return;
  run_validation(ports);
  save(ports);
}

void Trainer::train(const Ports& ports) {
  begin(ports);

  const auto admit = [&](const std::shared_ptr<const Batch>& batch) {
    if (!all_go_on(batch.get())) return false;
    moved_ = moved_ || batch->empty();
    if (!batch->empty()) last_batch_ = batch;
    if (!batch->empty() && state_.progress.steps == 0) first_batch_ = batch;
    return true;
  };
  const auto take = [&](const Batch& batch, const Controller::Step& step) {
    take_step(ports, batch, step);
    return true;
  };
  StepLoop{admit, take}.run(controller_, ports.devices, parts_.interruption.token());
  settle();
  // A run that has skipped every one of its few steps has learned nothing.
  if (last_batch_ && !updated_ && (controller_.finished() || state_.skipped_steps == state_.progress.steps))
    throw Diverged(not_finite("gradient", state_.progress.steps), true);
  // A run that was stopped, and whose `until` was then lowered, has yet to be validated at its end.
  const bool validate = controller_.finished() && controller_.unvalidated() && !cut_short_;
  if (validate) run_validation(ports);
  if (validate || moved_ || saved_step_ != state_.progress.steps) save(ports);
  if (controller_.finished()) warn_if_worse_than_at_first();
}

double Trainer::loss_on(const Batch& batch) {
  gpu::TokenBatch tokens = batch.tokens;
  tokens.continues = false;
  return parts_.replicas.score({&tokens, 1}).loss;
}

bool Trainer::ruined() {
  const int64_t step = state_.progress.steps;
  return last_batch_ && std::exchange(checked_step_, step) != step && !std::isfinite(loss_on(*last_batch_));
}

double Trainer::guessing() const { return std::log(static_cast<double>(parts_.vocabularies.target().size())); }

bool Trainer::began_ruined() const { return !updated_ || first_loss_ > 4 * guessing() + 1; }

void Trainer::warn_if_worse_than_at_first() {
  if (!last_batch_) return;
  // A resumed run has only guessing to compare with.
  const double before = first_batch_ ? first_loss_ : guessing();
  const double after = loss_on(first_batch_ ? *first_batch_ : *last_batch_);
  if (after <= (first_batch_ ? 1.25 * before + 0.1 : 4 * before + 1)) return;
  log::warning(
      fmt::format("the model has got worse: its loss on a batch that it trained on is {:.4g}, where {} {:.4g}.\n  {} "
                  "Then begin anew with --restart.",
                  after, first_batch_ ? "it began with" : "guessing gives", before, steady_it));
}

bool Trainer::all_go_on(const Batch* batch) {
  gpu::Machines& machines = parts_.replicas.machines();
  const int signal = parts_.interruption.signal();
  const std::vector<std::string> all = machines.gather(signal != 0        ? fmt::format("!{}", signal)
                                                       : batch != nullptr ? to_hex(batch->digest)
                                                                          : "");
  for (const std::string& word : all) {
    if (!word.starts_with('!')) continue;
    parts_.interruption.request(std::stoi(word.substr(1)));
    return false;
  }
  const auto other = std::ranges::find_if(all, [&](const std::string& word) { return word != all.front(); });
  if (other == all.end()) return batch != nullptr;
  throw std::runtime_error(fmt::format("{} has other data than {} for step {}.\n  Give every machine the same files.",
                                       machines.name(static_cast<int>(other - all.begin())), machines.name(0),
                                       state_.progress.steps + 1));
}

void Trainer::take_step(const Ports& ports, const Batch& batch, const Controller::Step& step) {
  if (!ticked_) {
    parts_.interruption.begin_training();
    ticked_ = Clock::now();
  }

  // A cosine's last step has a rate of 0 by design.
  if (std::exchange(last_rate_, step.rate) > 0 && step.rate == 0 && !controller_.finished()) {
    log::warning(
        fmt::format("the rate has come to 0 at step {}, before the run's end, so steps now change nothing.\n  Set "
                    "optimizer.min_rate, or let the schedule end later.",
                    state_.progress.steps));
  }
  auto outcome = ports.devices.train(batch, {state_.progress.steps, step.rate, step.dropout});
  // Only now that the devices have this step to work on do we wait for the one before.
  settle();
  const int64_t tokens = batch.tokens.target_tokens();
  const Controller::Due due = controller_.end_step(tick(true));
  const std::span<const int32_t> first = batch.tokens.target[0];
  pending_ = {std::move(outcome),
              {state_.progress, tokens, step.rate, step.stage, step.begins_stage, state_.train_seconds, due.log},
              batch.digest,
              batch.tokens.target.count(),
              {first.begin(), first.begin() + std::min<ptrdiff_t>(std::ssize(first) - 1, 32)}};
  if (const std::vector<int32_t>& spelled = batch.tokens.words.tokens; !spelled.empty()) {
    for (int32_t& id : pending_->first_target) id = spelled[id];
  }
  if (!due.validate && !due.save) return;

  settle();
  tick(true);
  if (due.validate && saves_before_validating_ && state_.skipped_in_a_row == 0) save(ports);
  const bool best = due.validate && run_validation(ports);
  // While steps are being skipped, a save could push the last good checkpoint out.
  if (best || ((due.save || saved_step_ == state_.progress.steps) && state_.skipped_in_a_row == 0)) save(ports);
}

void Trainer::settle() {
  if (!pending_) return;
  const Pending pending = *std::exchange(pending_, std::nullopt);
  const gpu::StepOutcome outcome = pending.outcome();
  if (!std::isfinite(outcome.update.gradient_norm)) return skip(pending);
  Metrics::Step step = pending.step;
  if (!std::isfinite(outcome.totals.loss)) throw Diverged(not_finite("loss", step.progress.steps), began_ruined());
  if (!std::exchange(updated_, true)) first_loss_ = outcome.totals.nll / static_cast<double>(step.tokens);
  if (parts_.distrusts_weights && began_ruined())
    throw Diverged(fmt::format("the loss is {:.4g} at step {}, which is far worse than guessing.\n  {}", first_loss_,
                               step.progress.steps, steady_it),
                   true);
  state_.skipped_in_a_row = 0;

  step.loss = outcome.totals.loss;
  step.gradient_norm = outcome.update.gradient_norm;
  step.seconds_left = controller_.seconds_left();
  if (parts_.metrics != nullptr) parts_.metrics->add(step);
}

void Trainer::skip(const Pending& pending) {
  Metrics::Step step = pending.step;
  step.skipped = true;
  if (parts_.metrics != nullptr) parts_.metrics->add(step);
  ++state_.skipped_steps;
  const int64_t number = step.progress.steps;
  log::warning(fmt::format(
      "skipped step {}, whose gradient is not finite. Its batch {}, of epoch {:.2f}, has {} and {}; its first target "
      "begins {}",
      number, to_hex(pending.digest), step.progress.epochs, counted(pending.sequences, "sequence"),
      counted(step.tokens, "token"), toml_string(parts_.vocabularies.target().decode(pending.first_target))));
  if (++state_.skipped_in_a_row < most_skips) return;
  throw Diverged(
      fmt::format(
          "the gradient is not finite at step {}, nor at the {} after it. No checkpoint holds those steps.\n  {}",
          number - state_.skipped_in_a_row + 1, counted(state_.skipped_in_a_row - 1, "step"), steady_it),
      began_ruined());
}

double Trainer::tick(bool training) {
  if (!ticked_) return seconds_;
  const Clock::time_point now = Clock::now();
  const double seconds = std::chrono::duration<double>(now - *std::exchange(ticked_, now)).count();
  if (training) state_.train_seconds += seconds;
  seconds_ += seconds;
  parts_.replicas.machines().share_value(seconds_);
  return seconds_;
}

bool Trainer::run_validation(const Ports& ports) {
  ports.validations->put({state_.progress.steps, controller_.finished()});
  ports.validations->await_reader();
  tick(false);
  try {
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  } catch (const gpu::Interrupted&) {
    cut_short_ = true;
    all_go_on(nullptr);  // Every rank must hear of the signal.
    log::info(fmt::format("the validation of step {} is cut short, and the next start begins with it",
                          state_.progress.steps));
    return false;
  } catch (const std::exception& error) {
    if (state_.progress.steps == 0) throw;
    if (ruined()) throw Diverged(error.what(), began_ruined());
    save(ports);
    ports.saves.await_reader();
    throw std::runtime_error(fmt::format("the validation of step {} failed, and that step is saved: {}",
                                         state_.progress.steps, error.what()));
  }
  checked_step_ = state_.progress.steps;
  if (state_.progress.steps > 0) warn_of_still_metric();
  // The first weights are no checkpoint, and so cannot be the best.
  const bool best = state_.progress.steps > 0 && controller_.judge(scores_);
  if (parts_.metrics != nullptr) parts_.metrics->add("valid", state_.progress.steps, scores_, best);
  if (!samples_.empty()) log::info(samples_);
  return best;
}

void Trainer::warn_of_still_metric() {
  constexpr int suspicious = 3;
  still_validations_ = plan_.metric.cost(scores_) == 0 && plan_.metric.rises() ? still_validations_ + 1 : 0;
  if (still_validations_ != suspicious) return;
  log::warning(
      fmt::format("{} has been 0 in {} validations in a row, so it cannot tell the checkpoints apart{}.\n  Choose "
                  "another validate.metric, such as \"chrf\" or \"loss\".",
                  Metric::names[static_cast<size_t>(plan_.metric.kind)], suspicious,
                  plan_.loss_breaks_zeros ? ", and the loss does" : ""));
}

void Trainer::save(const Ports& ports) {
  ports.saves.await_reader();
  parts_.replicas.machines().gather({});  // No rank comes here whose sums have failed.
  if (ruined()) throw Diverged(not_finite("loss", state_.progress.steps), began_ruined());
  // Otherwise the clock moves with steps alone, so that time cannot end a run between two of them.
  if (controller_.finished()) state_.progress.seconds = seconds_;
  if (std::exchange(saved_step_, state_.progress.steps) == state_.progress.steps) {
    if (parts_.checkpoints != nullptr) ports.saves.put({state_});
    return;
  }
  parts_.replicas.lend_snapshot([&](gpu::LazySnapshot snapshot) {
    SaveRequest request{state_, std::move(snapshot)};
    if (parts_.replicas.copies_snapshots()) {
      ports.saves.put(std::move(request));
    } else {
      write(request);  // The checkpoint node is idle, and the devices must wait anyway.
    }
  });
}

void Trainer::validate(const std::vector<HeldOutInlet>& sets, const graph::Inlet<ValidateRequest>& requests,
                       MemoryBudget& budget) {
  const MemoryLease lease = parts_.held_out.take_in(sets, budget);
  while (const std::optional<ValidateRequest> request = requests.next()) {
    try {
      scores_ = score("valid", request->step, request->finished);
      samples_ = parts_.held_out.samples();
    } catch (const std::bad_alloc&) {
      failure_ = std::make_exception_ptr(
          std::runtime_error("the machine is out of memory.\n  Lower validate.beam or validate.max_length."));
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
  }
}

Scores Trainer::score(const std::string& role, int64_t step, bool finished) const {
  Scores scores = parts_.held_out.score(role, finished);
  for (const auto& [name, score] : scores) {
    if (std::isfinite(score.loss)) continue;
    throw std::runtime_error(
        fmt::format("the held-out loss on {} is not finite at step {}.\n  {}", name, step, steady_it));
  }
  return scores;
}

void Trainer::checkpoint(const graph::Inlet<SaveRequest>& requests) const {
  while (const std::optional<SaveRequest> request = requests.next()) write(*request);
}

void Trainer::write(const SaveRequest& request) const {
  parts_.metrics->sync(parts_.file_system);  // The state gives the files' lengths.
  if (request.snapshot) {
    parts_.checkpoints->save(request.state, *request.snapshot, parts_.vocabularies);
  } else {
    parts_.checkpoints->replace_state(request.state);
  }
  log::routine(fmt::format("saved {}", parts_.checkpoints->path_of(request.state.progress.steps).string()));
}

std::optional<Scores> Trainer::test() try {
  if (!parts_.held_out.has("test")) return Scores();
  const int64_t step = state_.best_step != 0 ? state_.best_step : state_.progress.steps;
  if (step != state_.progress.steps) {
    parts_.replicas.restore_weights(parts_.checkpoints != nullptr
                                        ? Checkpoint(parts_.checkpoints->path_of(step)).weights()
                                        : std::vector<gpu::LazyTensor>{});
  }
  Scores scores = score("test", step, true);
  if (parts_.metrics != nullptr) parts_.metrics->add("test", step, scores, false);
  if (parts_.metrics != nullptr) parts_.metrics->sync(parts_.file_system);
  return scores;
} catch (const gpu::Interrupted&) {
  all_go_on(nullptr);
  return std::nullopt;
}

}  // namespace flowtrain
