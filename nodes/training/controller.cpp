#include "nodes/training/controller.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "nodes/common/checksum.h"
#include "nodes/common/wording.h"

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
  const bool decays_by_epochs = schedule.kind == Schedule::Kind::cosine &&
                                std::ranges::any_of(schedule.horizon.empty() ? until : schedule.horizon, in_epochs);
  return decays_by_epochs || in_epochs(schedule.warmup) || std::ranges::any_of(until, &Interval::splits_epochs) ||
         log_every.splits_epochs() || save_every.splits_epochs() || (validate_every && validate_every->splits_epochs());
}

bool TrainingPlan::finished(const Progress& progress) const {
  return progress.steps > 0 && std::ranges::any_of(until, [&](const Interval& end) { return end.reached(progress); });
}

uint64_t TrainingPlan::limit(Interval::Unit unit) const {
  uint64_t least = UINT64_MAX;
  for (const Interval& end : until) {
    if (end.unit == unit) least = std::min(least, static_cast<uint64_t>(std::ceil(end.amount)));
  }
  return least;
}

Controller::Controller(TrainingPlan plan, RunState& state)
    : plan_(std::move(plan)), state_(state), first_(state.progress), previous_(state.progress) {
  if (state_.horizon.empty()) state_.horizon = plan_.until;
  if (plan_.schedule.horizon.empty()) plan_.schedule.horizon = state_.horizon;
}

double Controller::begin_step(const Batch& batch) {
  check_same_data(state_.account, batch.account);
  state_.cursor = batch.next;
  state_.too_long = batch.too_long;
  state_.data_digest = checksum(bytes_of(std::array{state_.data_digest, batch.digest}));
  if (!state_.account.whole) state_.account = batch.account;

  Progress& progress = state_.progress;
  ++progress.steps;
  progress.tokens += batch.tokens.target_tokens();
  progress.records += static_cast<int64_t>(batch.records);
  progress.epochs = static_cast<double>(batch.next.epoch);
  if (state_.account.whole && !batch.ends_epoch) {
    // Only its last batch ends an epoch, though its last record may end sooner.
    constexpr double almost_all = 1 - 1e-8;
    const auto length = static_cast<double>(state_.account.kept());
    progress.epochs += std::min(almost_all, static_cast<double>(batch.records_into_epoch) / length);
  }

  if (plan_.schedule.warming_up(progress)) state_.warmup_end = progress;
  return plan_.schedule.rate(progress, state_.warmup_end);
}

Controller::Due Controller::end_step(double seconds) {
  state_.progress.seconds = seconds;
  const Progress before = std::exchange(previous_, state_.progress);
  const auto due = [&](const Interval& every) { return finished() || every.recurs(before, state_.progress); };
  return {.log = due(plan_.log_every),
          .validate = plan_.validate_every && due(*plan_.validate_every),
          .save = due(plan_.save_every)};
}

bool Controller::judge(const Scores& scores) {
  state_.validated_step = state_.progress.steps;
  if (state_.best_step != 0 && plan_.metric.cost(scores) >= plan_.metric.cost(state_.best_scores)) return false;
  state_.best_step = state_.progress.steps;
  state_.best_scores = scores;
  return true;
}

std::optional<double> Controller::seconds_left() const {
  const Progress& now = state_.progress;
  std::optional<double> least;
  for (const Interval& end : plan_.until) {
    const double done = end.measure(now) - end.measure(first_);
    if (done <= 0) continue;
    const double left = std::max(0.0, end.amount - end.measure(now)) / done * (now.seconds - first_.seconds);
    least = std::min(left, least.value_or(left));
  }
  return least;
}

}  // namespace flowtrain
