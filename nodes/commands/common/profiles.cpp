#include "nodes/commands/common/profiles.h"

#include "nodes/corpus/tally.h"

#include "graph/drawing.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/io/side_output.h"
#include "nodes/profile/page.h"
#include "nodes/profile/watchers.h"

namespace flowtrain {

std::string signature_of(const Job& job) {
  std::string text;
  for (const ResolvedKey& key : job.resolved) {
    const bool telling = key.key == "kind" || key.key == "layers" || key.key == "dim" || key.key == "layout";
    if (telling && (key.table == "model" || key.table == "batch")) text += key.value + " ";
  }
  return to_hex(checksum(text));
}

void write_profile(const Job& job, const RunFolder& folder, FileSystem& file_system, const RunProfile& profile,
                   Report report) {
  for (const Dataset& dataset : job.data) {
    if (const auto account = report.data.find(dataset.name); account != report.data.end())
      account->second.dropped = funnel_of(dataset, account->second);
  }
  const SideOutput output("the profile");
  output.attempt([&] { file_system.replace(folder.profile(), to_json(profile)); });
  output.attempt([&] {
    file_system.replace(folder.page(), to_html(job.file.filename().string(), profile, folder.metrics(), report));
  });
}

void show_live(graph::Graph& graph, const RunFolder& folder, std::function<RunProfile(graph::Profile)> complete) {
  keep_live_file(graph, folder.live_profile(), [&graph, complete = std::move(complete)] {
    size_t left_out = 0;
    RunProfile profile = complete(graph::busiest_of(graph.profile(), left_out));
    if (profile.prepare) profile.prepare = graph::busiest_of(*profile.prepare, left_out);
    profile.live = true;
    return to_json(profile);
  });
}

}  // namespace flowtrain
