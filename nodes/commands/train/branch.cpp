#include "nodes/commands/train/branch.h"

#include <fmt/format.h>

#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/job/continuation.h"

namespace flowtrain {

Checkpoint find_branch_point(const Job& job) {
  const Path newest = linked_checkpoint(job.branch_from, "last");
  ModelInfo info;
  try {
    info = read_model_info(newest.empty() ? job.branch_from : newest);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("train.branch_from: {}", error.what()));
  }
  if (info.format != ModelInfo::Format::checkpoint || Checkpoint(info.folder).state().updates == 0)
    throw UsageError(fmt::format(
        "train.branch_from: {} has no optimizer's state.\n  Name a run's checkpoint, or begin from it with model.from.",
        job.branch_from.string()));
  return Checkpoint(info.folder);
}

RunState branch_state(Job& job, const Checkpoint& origin) {
  RunState state =
      continue_under(job, origin.state().run, origin.folder().string() + ", which train.branch_from names",
                     "Keep the stage under way as it was, but for its end, and put other data in a later stage.");
  if (job.plan.finished(state))
    throw UsageError(fmt::format(
        "train.branch_from: at step {}, {} is already at this job's end.\n  The ends count from the first step of that "
        "run, so set a later one, or add a stage.",
        state.progress.steps, origin.folder().string()));
  // The other run's folder has the best checkpoint and the metrics, and the branch has a schedule of its own.
  state.best_step = state.validated_step = state.flat_step = 0;
  state.metrics_bytes = state.events_bytes = 0;
  state.best_scores.clear();
  state.horizon.clear();
  state.branch_step = state.progress.steps;
  return state;
}

void check_own_branch(const Job& job, const RunState& state) {
  const std::string name = (job.branch_from / "").parent_path().filename();
  const bool names_other_step = name.starts_with("step-") && name != fmt::format("step-{}", state.branch_step);
  if (job.branch_from.empty() || (state.branch_step != 0 && !names_other_step)) return;
  throw UsageError(fmt::format(
      "train.branch_from: {} already has a run that did not begin there.\n  Give the branch a folder of its "
      "own with --set output=DIR.",
      job.output.string()));
}

void begin_branch(Job job, Checkpoints& checkpoints) {
  const Checkpoint origin = find_branch_point(job);
  const RunState state = branch_state(job, origin);
  checkpoints.save(state, origin.snapshot(), origin.vocabularies(job.vocabularies));
  log::info("branched from " + origin.folder().string());
}

}  // namespace flowtrain
