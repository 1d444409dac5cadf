#include "nodes/job/continuation.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/job/fingerprint.h"
#include "nodes/job/revision.h"

namespace flowtrain {
namespace {

/// Whether each of the job's datasets is one that the run has had.
std::vector<bool> known_datasets(const Job& job, const Fingerprint& saved) {
  std::vector<bool> known;
  known.reserve(job.data.size());
  for (const Dataset& dataset : job.data)
    known.push_back(saved.contains(dataset.key() + ".files") || saved.contains(dataset.key() + ".source"));
  return known;
}

/// Takes the new datasets out of the job's fingerprint, but for those that would change another's records.
void leave_out_new_datasets(const Job& job, const std::vector<bool>& known, Fingerprint& now) {
  std::set<std::string> looked_at;
  for (size_t index = 0; index < known.size(); ++index) {
    const auto against = job.dedup_against.find(job.data[index].name);
    if (known[index] && against != job.dedup_against.end())
      looked_at.insert(against->second.begin(), against->second.end());
  }
  for (size_t index = 0; index < known.size(); ++index) {
    if (known[index] || looked_at.contains(job.data[index].name)) continue;
    std::erase_if(now, [&](const auto& entry) { return entry.first.starts_with(job.data[index].key() + "."); });
  }
}

/// A run on one dataset need name neither a stage nor a mix. This gives its fingerprint the keys that now spell them
/// out.
Fingerprint with_stage_spelled_out(Fingerprint saved, const Fingerprint& now, const std::string& stage,
                                   const std::string& dataset) {
  const std::string table = "stage." + stage;
  const bool had_stage = saved.contains("stage 1");
  const std::string mix = table + ".mix.";
  for (const std::string& key :
       {mix + dataset, std::string("stage 1"), table + ".name", table + "'s leading dataset"}) {
    if (now.contains(key) && (!had_stage || key.starts_with(mix))) saved.emplace(key, now.at(key));
  }
  return saved;
}

/// Puts a new item where `known` is false.
template <class Item>
void spread_out(std::vector<Item>& items, const std::vector<bool>& known) {
  for (size_t index = 0; index < known.size() && index < items.size(); ++index) {
    if (!known[index]) items.insert(items.begin() + static_cast<ptrdiff_t>(index), Item{});
  }
}

/// Sets the counts by which a stage ends in steps or tokens, from what it has trained on before the pool under way.
void count_stage_so_far(const Stage& stage, RunState& state) {
  const Cursor& cursor = state.cursor;
  const auto steps = static_cast<double>(std::max<int64_t>(1, state.progress.steps - state.stage_start.steps));
  const auto tokens = static_cast<double>(state.progress.tokens - state.stage_start.tokens);
  // The mix counts the pool's first record whole.
  const auto less_first = [&](uint64_t count) { return count - std::min(count, cursor.token); };
  Bookmark& place = state.cursor.bookmark;
  place.tokens = less_first(std::llround(tokens * static_cast<double>(cursor.stage_steps) / steps));
  place.batched_tokens = less_first(cursor.stage_steps * stage.tokens_a_step);
  place.batched_records = cursor.stage_steps * stage.sequences_a_step;
  place.counted_ahead = place.skip;
}

/// The stage then ends where the job says, or else where the pool under way began.
void move_stage_end(const Stage& stage, bool has_counted_tokens, RunState& state) {
  Cursor& cursor = state.cursor;
  const auto steps = static_cast<uint64_t>(state.progress.steps - state.stage_start.steps);
  if (steps > stage.steps)
    log::warning(
        fmt::format("stage {} is to end after {}, and has already had {}. A schedule that goes by the stages' ends is "
                    "then early by "
                    "the difference",
                    stage.name, counted(stage.steps, "step"), grouped(steps)));
  cursor.stage_steps = steps - std::min(steps, cursor.batches);
  if (stage.steps != UINT64_MAX || (stage.tokens != UINT64_MAX && !has_counted_tokens))
    count_stage_so_far(stage, state);
  Bookmark& place = cursor.bookmark;
  place.owed = place.skip;
  if (!stage.over(place) || (place.position == 0 && stage_position_of(cursor).until_may_change)) return;
  place.position = 0;
  ++place.epoch;
  cursor = {.epoch = cursor.epoch + 1, .too_long = cursor.too_long, .bookmark = place};
}

/// Returns the state with its cursor in the stage under way. Until a stage's first pool is done, the cursor of an
/// unbroken run stands at the end of the stage before.
RunState in_own_stage(RunState state) {
  if (state.stages_begun == state.cursor.bookmark.stage + 2) {
    state.cursor.bookmark.begin_next_stage();
    state.cursor.stage_steps = 0;
  }
  return state;
}

}  // namespace

RunState continue_under(Job& job, const RunState& saved, const std::string& place, std::string_view way_out) {
  RunState state = in_own_stage(saved);
  keep_earlier_defaults(state.fingerprint, job);
  const Fingerprint fingerprint = fingerprint_of(job);
  const std::vector<bool> known = known_datasets(job, state.fingerprint);
  Fingerprint compared = fingerprint;
  leave_out_new_datasets(job, known, compared);
  const size_t index = state.cursor.bookmark.stage;
  Fingerprint before = state.fingerprint;
  if (index < job.plan.stages.size() && std::ranges::count(known, true) == 1)
    before = with_stage_spelled_out(before, compared, job.plan.stages[index].name,
                                    job.data[std::ranges::find(known, true) - known.begin()].name);
  if (const std::string changes = list_changes(before, compared, {index, true}); !changes.empty())
    throw UsageError(fmt::format("the job has changed since {}:\n{}  {}", place, changes, way_out));

  spread_out(state.accounts, known);
  spread_out(state.cursor.bookmark.lanes, known);
  for (RunState::StageUse& use : state.stage_uses) spread_out(use.data, known);
  const Stage& stage = job.plan.stages.at(index);
  const std::string key = "stage." + stage.name + ".until";
  const std::string until = state.fingerprint.contains(key) ? state.fingerprint.at(key) : "";
  if (fingerprint.contains(key) && fingerprint.at(key) != until) {
    if (stage.ends_by_counts() && index > 0 && state.stage_start.steps == 0)
      throw UsageError(fmt::format(
          "{}: the release that began this stage did not count its steps and tokens.\n  End it in records or epochs.",
          key));
    move_stage_end(stage, stage.by_tokens || until.find("token") != std::string::npos, state);
  }
  state.fingerprint = fingerprint;
  return state;
}

}  // namespace flowtrain
