#include "nodes/commands/common/preparation.h"

#include "nodes/job/refusals.h"

namespace flowtrain {

void refuse_untrainable(const Job& job) {
  refuse_impossible_training(job);
  wire_training(job, {}, {});
}

std::optional<graph::Profile> prepare_data(const Job& job, Workspace& workspace, bool count, Preparation& found) {
  find_held_out(job, workspace);
  found.needs_vocabularies = found.needs_vocabularies || job.plan.counts_tokens();
  if (found.needs_vocabularies && !found.vocabularies.complete())
    found.vocabularies = load_vocabularies(job.vocabularies);
  const bool learn = found.needs_vocabularies && !found.vocabularies.complete();
  workspace.vocabularies = found.vocabularies;
  if (learn && job.streamed() != nullptr) refuse_impossible_training(job);
  if (!learn && !count) return std::nullopt;
  const auto pipeline = wire_preparation(job, workspace, learn, found);
  if (found.observe) found.observe(pipeline->graph());
  pipeline->graph().run();
  workspace.vocabularies = found.vocabularies;
  return pipeline->graph().profile();
}

}  // namespace flowtrain
