#include "graph/drawing.h"
#include "nodes/job/wiring.h"
#include "nodes/training/report.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {

int graph_command(const JobSource& source, bool dot, const Path& profile) {
  const Job job = load_job(source);
  const graph::Profile load = profile.empty() ? graph::Profile{} : read_profile(profile);
  const Workspace workspace;
  const auto pipeline = job.model ? wire_training(job, workspace, {}) : wire_feed(job, workspace, {}, nullptr);
  print(dot ? graph::to_dot(pipeline->graph(), &load) : graph::to_text(pipeline->graph(), &load));
  return 0;
}

}  // namespace flowtrain
