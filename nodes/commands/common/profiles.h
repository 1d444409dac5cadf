#pragma once

// These functions put a run's profile in its output folder, both while it runs and at its end.

#include "nodes/job/job.h"
#include "nodes/profile/run_profile.h"
#include "nodes/store/report.h"
#include "nodes/store/run_folder.h"

namespace flowtrain {

/// For RunProfile::job: a hash of the model's kind and sizes, and of the batches' layout.
std::string signature_of(const Job& job);

/// Writes profile.json and profile.html. A failure is only a warning.
void write_profile(const Job& job, const RunFolder& folder, FileSystem& file_system, const RunProfile& profile,
                   Report report);

/// Lets `flowtrain profile RUN` see the graph while it runs. `complete` adds what the graph does not know.
void show_live(graph::Graph& graph, const RunFolder& folder, std::function<RunProfile(graph::Profile)> complete);

}  // namespace flowtrain
