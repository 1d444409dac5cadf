#include <fmt/core.h>

#include <set>

#include "graph/drawing.h"
#include "nodes/commands/common/profiles.h"
#include "nodes/commands/plan/inspect.h"
#include "nodes/common/errors.h"
#include "nodes/common/text/wording.h"
#include "nodes/wiring/wiring.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {
namespace {

/// Its devices may differ, and a trial has fewer nodes.
void require_own_profile(const Job& job, const graph::Graph& graph, const RunProfile& profile, const Path& file) {
  std::vector<std::string> strangers;
  std::set<std::string> own;
  for (const graph::Node& node : graph.nodes()) own.insert(node.spec.name());
  for (const graph::NodeProfile& node : profile.graph.nodes) {
    if (node.kind != "train" && !own.contains(node.name)) strangers.push_back(node.name);
  }
  if (strangers.empty() && (profile.job.empty() || profile.job == signature_of(job))) return;
  throw UsageError(fmt::format(
      "{} is the profile of another job: {}.\n  Name that job, such as the job.toml beside the profile.", file.string(),
      strangers.empty() ? "its model differs" : job.file.string() + " has no " + listed(strangers, 3)));
}

}  // namespace

int graph_command(const JobSource& given, bool dot, const Path& profile) {
  const JobSource source = with_content(given);
  if (is_plan(source)) {
    if (!profile.empty())
      throw UsageError("--profile belongs to one job, and this is a plan.\n  Name the job of one step.");
    print(draw_plan(enter_plan(source), dot));
    return 0;
  }
  const Job job = load_job(source);
  const RunProfile load = profile.empty() ? RunProfile{} : read_profile(profile);
  const Workspace workspace;
  const auto pipeline = wire_for_drawing(job, workspace);
  require_own_profile(job, pipeline->graph(), load, profile);
  print(dot ? graph::to_dot(pipeline->graph(), &load.graph) : graph::to_text(pipeline->graph(), &load.graph));
  return 0;
}

}  // namespace flowtrain
