#include "nodes/training/controller.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "nodes/common/io/checksum.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {
namespace {

/// The fingerprint knows a file only by its ends. A whole pass shows a change anywhere.
void check_same_data(const Account& before, const Account& now) {
  if (!before.whole || !now.whole || before.digest == 0 || now.digest == 0 || before.digest == now.digest) return;
  throw std::runtime_error(fmt::format(
      "the text inside the training files has changed since the run began: they had {}, and now have {}.\n  Put the "
      "files back as they were, or begin anew with --restart.",
      counted(before.read, "record"), before.read == now.read ? "as many" : grouped(now.read)));
}

}  // namespace

bool TrainingPlan::needs_epoch_length() const {
  const auto in_epochs = [](const Interval& interval) {
    return interval.unit == Interval::Unit::epochs && interval.amount > 0;
  };
  // A rate changes at every step, so even whole epochs need their length.
  const bool decays_by_epochs =
      schedule.has_horizon() && std::ranges::any_of(schedule.horizon.empty() ? ends() : schedule.horizon, in_epochs);
  const bool falls_by_epochs = schedule.kind == Schedule::Kind::inverse_sqrt && in_epochs(schedule.decay_after);
  return decays_by_epochs || falls_by_epochs || schedule.decay_after.splits_epochs() ||
         schedule.decay_every.splits_epochs() || std::ranges::any_of(stages, &Stage::splits_epochs) ||
         in_epochs(schedule.warmup) || std::ranges::any_of(until, &Interval::splits_epochs) ||
         log_every.splits_epochs() || save_every.splits_epochs() || (validate_every && validate_every->splits_epochs());
}

std::string_view TrainingPlan::end_reason(const RunState& state) const {
  if (state.progress.steps == 0) return {};
  // A stage that was added since has yet to have its turn.
  const bool last_stage = state.stages_begun == stages.size();
  const RunState::Trend& trend = state.trend;
  if (last_stage && target && trend.last_cost && *trend.last_cost <= metric.cost(*target)) return "target";
  if (last_stage && patience && trend.stalls >= *patience) return "patience";
  const auto reached = [&](const Interval& end) { return end.reached(state.progress); };
  const bool has_last_steps =
      last_stage && static_cast<uint64_t>(state.progress.steps - state.stage_start.steps) >= stages.back().steps;
  return std::ranges::any_of(until, reached) || has_last_steps || ends_curriculum(stages, state.cursor.bookmark)
             ? "until"
             : "";
}

std::vector<Interval> TrainingPlan::ends() const {
  Interval epochs{0, Interval::Unit::epochs};
  Interval records{0, Interval::Unit::records};
  Interval steps{0, Interval::Unit::steps};
  Interval tokens{0, Interval::Unit::tokens};
  const auto add = [](Interval& sum, uint64_t count) {
    sum.amount += count == UINT64_MAX ? INFINITY : static_cast<double>(count);
  };
  for (const Stage& stage : stages) {
    // The last stage's last epoch may be cut short, and no other's counts for less than a whole.
    epochs.amount += &stage == &stages.back() ? stage.epochs : std::ceil(stage.epochs);
    add(records, stage.records);
    add(steps, stage.steps);
    add(tokens, stage.tokens);
  }
  std::vector<Interval> result = until;
  for (const Interval& end : {epochs, records, steps, tokens}) {
    if (std::isfinite(end.amount)) result.push_back(end);
  }
  return result;
}

std::vector<Interval> TrainingPlan::horizon(const RunState& state) const {
  if (!schedule.horizon.empty()) return schedule.horizon;
  return schedule.kind == Schedule::Kind::wsd || state.horizon.empty() ? ends() : state.horizon;
}

bool TrainingPlan::counts_tokens() const { return std::ranges::any_of(stages, &Stage::counts_tokens); }

uint64_t TrainingPlan::limit(Interval::Unit unit) const {
  uint64_t least = UINT64_MAX;
  for (const Interval& end : until) {
    if (end.unit == unit) least = std::min(least, static_cast<uint64_t>(std::ceil(end.amount)));
  }
  return least;
}

void update_accounts(std::vector<Account>& accounts, const std::vector<Account>& now) {
  accounts.resize(std::max(accounts.size(), now.size()));
  for (size_t dataset = 0; dataset < now.size(); ++dataset) {
    check_same_data(accounts[dataset], now[dataset]);
    // After a resume, a dataset counts from nothing again.
    const bool further = now[dataset].whole || now[dataset].read >= accounts[dataset].read;
    if (!accounts[dataset].whole && further) accounts[dataset] = now[dataset];
  }
}

Controller::Controller(TrainingPlan plan, RunState& state)
    : plan_(std::move(plan)), state_(state), first_(state.progress), previous_(state.progress) {
  if (state_.horizon.empty()) state_.horizon = plan_.ends();
  plan_.schedule.horizon = plan_.horizon(state_);
}

void Controller::pass(const Batch& batch) {
  update_accounts(state_.accounts, batch.accounts);
  state_.cursor = batch.next;
  state_.too_long = batch.too_long;
  state_.too_long_tokens += batch.lost_tokens;
  ends_stage_ = batch.ends_epoch && plan_.stages[batch.next.bookmark.stage].over(batch.next.bookmark);
  count_uses(batch);
  state_.bad_alignments = batch.bad_alignments;

  state_.progress.epochs = static_cast<double>(batch.next.epoch);
  const Stage& stage = plan_.stages[batch.stage];
  if (batch.ends_epoch || stage.leading >= state_.accounts.size() || !state_.accounts[stage.leading].whole) return;
  // Only its last batch ends an epoch, though its last record may end sooner.
  constexpr double almost_all = 1 - 1e-8;
  const double length = static_cast<double>(state_.accounts[stage.leading].kept()) / stage.shares[stage.leading];
  // In a mix by tokens, the leading dataset's share of the records is not known ahead.
  const double done = stage.by_tokens
                          ? state_.leading_records / static_cast<double>(state_.accounts[stage.leading].kept())
                          : static_cast<double>(batch.records_into_epoch) / length;
  state_.progress.epochs += std::min(almost_all, done);
}

void Controller::count_uses(const Batch& batch) {
  if (batch.uses) {
    RunState::StageUse& stage = state_.use_of_stage(batch.stage);
    stage.data.resize(std::max(stage.data.size(), batch.uses->size()));
    for (size_t dataset = 0; dataset < batch.uses->size(); ++dataset) {
      stage.data[dataset].records += (*batch.uses)[dataset].records;
      stage.data[dataset].tokens += (*batch.uses)[dataset].tokens;
    }
    state_.leading_records += (*batch.uses)[plan_.stages[batch.stage].leading].records;
  }
  if (batch.ends_epoch) state_.leading_records = 0;
}

Controller::Step Controller::begin_step(const Batch& batch) {
  state_.knows_chats = state_.knows_chats || !batch.tokens.scored.empty();
  pass(batch);
  state_.data_digest = checksum(bytes_of(std::array{state_.data_digest, batch.digest}));
  Progress& progress = state_.progress;
  if (state_.stages_begun != batch.stage + 1) state_.stage_start = {.steps = progress.steps, .tokens = progress.tokens};
  RunState::StageUse& use = state_.use_of_stage(batch.stage);
  ++use.steps;
  use.tokens += batch.tokens.target_tokens();
  ++progress.steps;
  progress.tokens += batch.tokens.target_tokens();
  progress.records += static_cast<int64_t>(batch.records);

  const Stage& stage = plan_.stages[batch.stage];
  Schedule schedule = plan_.schedule;
  schedule.peak = stage.rate.value_or(schedule.peak);
  if (schedule.warming_up(progress)) state_.warmup_end = progress;
  const bool begins_stage = std::exchange(state_.stages_begun, batch.stage + 1) != batch.stage + 1;
  if (begins_stage) {
    state_.trend.stalls = 0;
    state_.trend.last_cost.reset();
  }
  return {.rate = schedule.rate({previous_, progress, state_.warmup_end, state_.trend.decays}),
          .dropout = stage.dropout,
          .stage = stage.name,
          .begins_stage = begins_stage};
}

Controller::Due Controller::end_step(double seconds) {
  state_.progress.seconds = seconds;
  const Progress before = std::exchange(previous_, state_.progress);
  const auto due = [&](const Interval& every) { return finished() || every.recurs(before, state_.progress); };
  state_.owes_validation = plan_.validate_every && plan_.validate_every->recurs(before, state_.progress);
  // The last checkpoint on the flat rate is the one from which a longer run can branch.
  const Schedule& schedule = plan_.schedule;
  const bool leaves_flat = schedule.kind == Schedule::Kind::wsd && schedule.cooldown_left(before) > 1 &&
                           schedule.cooldown_left(state_.progress) <= 1;
  if (leaves_flat) state_.flat_step = state_.progress.steps;
  return {.log = due(plan_.log_every) || ends_stage_,
          .validate = plan_.validate_every && due(*plan_.validate_every),
          .save = due(plan_.save_every) || leaves_flat};
}

bool Controller::judge(const Scores& scores) {
  state_.validated_step = state_.progress.steps;
  const double cost = plan_.metric.cost(scores);
  if (std::exchange(state_.owes_validation, false)) follow_trend(cost);
  if (state_.best_step != 0) {
    const double best = plan_.metric.cost(state_.best_scores);
    const Metric loss{.set = plan_.metric.set};
    const bool by_loss = plan_.loss_breaks_zeros && cost == 0 && best == 0;
    if (by_loss ? loss.cost(scores) >= loss.cost(state_.best_scores) : cost >= best) return false;
  }
  state_.best_step = state_.progress.steps;
  state_.best_scores = scores;
  return true;
}

void Controller::follow_trend(double cost) {
  RunState::Trend& trend = state_.trend;
  const bool better = !trend.best_cost || cost < *trend.best_cost;
  if (better) trend.best_cost = cost;
  if (state_.stages_begun == plan_.stages.size()) {
    trend.last_cost = cost;
    trend.stalls = better ? 0 : trend.stalls + 1;
  }

  const Schedule& schedule = plan_.schedule;
  const bool may_decay = schedule.kind == Schedule::Kind::plateau && !schedule.warming_up(state_.progress) &&
                         schedule.decay_after.reached(state_.progress);
  trend.plateau = better || !may_decay ? 0 : trend.plateau + 1;
  if (trend.plateau < schedule.decay_patience) return;
  trend.plateau = 0;
  ++trend.decays;
}

std::optional<double> Controller::seconds_left() const {
  const Progress& now = state_.progress;
  std::optional<double> least;
  for (const Interval& end : plan_.ends()) {
    const double done = end.measure(now) - end.measure(first_);
    if (done <= 0) continue;
    const double left = std::max(0.0, end.amount - end.measure(now)) / done * (now.seconds - first_.seconds);
    least = std::min(left, least.value_or(left));
  }
  return least;
}

}  // namespace flowtrain
