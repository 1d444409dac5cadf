#include "nodes/job/plan_warnings.h"

#include <fmt/core.h>

#include <algorithm>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {
namespace {

void warn_of_long_warmup(const Interval& end, const Interval& warmup) {
  log::warning(
      fmt::format("the run ends at {}, so with a warm-up of {} the rate stays below half of optimizer.rate.\n  "
                  "Shorten optimizer.warmup.",
                  end.to_string(), warmup.to_string()));
}

}  // namespace

size_t first_unreachable_stage(const TrainingPlan& plan) {
  Progress least;  // At a stage's start.
  for (size_t index = 1; index < plan.stages.size(); ++index) {
    const Stage& before = plan.stages[index - 1];
    const bool by_records = before.records != UINT64_MAX;
    least.epochs += std::isinf(before.epochs) ? 1 : std::ceil(before.epochs);
    least.steps += before.steps != UINT64_MAX ? static_cast<int64_t>(before.steps) : 0;
    least.tokens += before.tokens != UINT64_MAX ? static_cast<int64_t>(before.tokens) : 0;
    least.records += by_records ? static_cast<int64_t>(before.records) : 0;
    if (std::ranges::any_of(plan.until, [&](const Interval& until) { return until.reached(least); })) return index;
  }
  return plan.stages.size();
}

void warn_of_unreached_stage(const TrainingPlan& plan, size_t stage, bool known) {
  if (stage >= plan.stages.size()) return;
  const size_t later = plan.stages.size() - stage - 1;
  log::warning(
      fmt::format("{}train.until ends the run before it reaches the stage {}{}.\n  Raise or remove train.until, or "
                  "shorten the stages before.",
                  known ? "" : "going by the mean lengths, ", plan.stages[stage].name,
                  later == 0 ? "" : fmt::format(", or the {} after it", counted(later, "stage"))));
}

void warn_of_schedule(const TrainingPlan& plan, const RunState& state) {
  if (plan.finished(state)) return;
  const std::vector<Interval> ends = plan.ends();
  Schedule schedule = plan.schedule;
  schedule.horizon = plan.horizon(state);
  const bool wsd = schedule.kind == Schedule::Kind::wsd;
  const char* shape = wsd ? "cool-down" : schedule.kind == Schedule::Kind::linear ? "line" : "cosine";
  const Progress& now = state.progress;
  if (wsd && state.flat_step != 0 && state.flat_step < now.steps && schedule.cooldown_left(now) >= 1)
    log::warning(fmt::format(
        "the run had begun to cool down, and its rate now jumps back to the peak.\n  To go on from the flat rate "
        "instead, name its checkpoint step-{} in train.branch_from, with another output.",
        state.flat_step));

  constexpr double as_good_as_zero = 1e-14;
  if (now.steps > 0 && !schedule.warming_up(now) &&
      schedule.rate({now, now, state.warmup_end, state.trend.decays}) < as_good_as_zero * schedule.peak) {
    return log::warning(fmt::format(
        "the schedule gives a rate of 0 from step {} on, so further steps change nothing.\n  {}, or set "
        "optimizer.min_rate.",
        now.steps + 1,
        schedule.has_horizon()
            ? fmt::format("The {} ends where the run first did: set optimizer.decay_until to its new end", shape)
            : "Let it decay more slowly"));
  }
  for (const Interval& horizon : schedule.horizon) {
    const auto is_later = [&](const Interval& end) { return end.unit == horizon.unit && end.amount > horizon.amount; };
    if (!schedule.has_horizon() || schedule.min_rate > 0 || !std::ranges::all_of(ends, is_later)) continue;
    return log::warning(
        fmt::format("the {} brings the rate to 0 at {}, and later steps change nothing.\n  Set "
                    "optimizer.decay_until to the run's end, or set optimizer.min_rate.",
                    shape, horizon.to_string()));
  }
  for (const Interval& end : ends) {
    if (end.unit != schedule.warmup.unit || 2 * end.amount >= schedule.warmup.amount) continue;
    return warn_of_long_warmup(end, schedule.warmup);
  }
}

void warn_of_unfinished_warmup(const TrainingPlan& plan, const Progress& end) {
  const Interval& warmup = plan.schedule.warmup;
  const auto was_named = [&](const Interval& each) {
    return each.unit == warmup.unit && 2 * each.amount < warmup.amount;
  };
  if (2 * warmup.measure(end) >= warmup.amount || std::ranges::any_of(plan.ends(), was_named)) return;
  warn_of_long_warmup({static_cast<double>(end.steps), Interval::Unit::steps}, warmup);
}

void warn_if_worse_than_origin(const TrainingPlan& plan, const RunState& state) {
  if (state.origin_scores.empty() || state.best_scores.empty()) return;
  const double before = plan.metric.cost(state.origin_scores);
  const double after = plan.metric.cost(state.best_scores);
  if (after <= before) return;
  log::warning(fmt::format(
      "the fine-tune has ended worse than the model that it began from: its best {} is {:.4f}, where that one's was "
      "{:.4f}."
      "\n  Lower optimizer.rate, or check that the training data suits the validation sets.",
      Metric::names[static_cast<size_t>(plan.metric.kind)], plan.metric.cost(after), plan.metric.cost(before)));
}

}  // namespace flowtrain
