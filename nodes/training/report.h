#pragma once

// report.json and profile.json.

#include <optional>

#include "graph/profile.h"
#include "nodes/common/file.h"
#include "nodes/training/run_state.h"

namespace flowtrain {

struct Report {
  std::string status;  ///< "finished", "interrupted" or "failed".
  std::string reason;  ///< "until", "signal", "error" or "trainer".
  std::string error;
  std::map<std::string, Account> data;
  std::map<std::string, uint64_t> dropped_later;  ///< By reason.
  const RunState* run = nullptr;                  ///< None where nothing was trained.
  std::optional<Progress> fed;                    ///< To an outside trainer.
  Scores test;
};

std::string to_json(const Report& report);

/// Whether the file is the report of a run that finished at this step.
bool reports_finish(const Path& path, int64_t step);

/// The node that limits a graph, and what to do about it.
struct Verdict {
  std::string bottleneck;
  std::string advice;
};

Verdict judge(const graph::Profile& profile);

/// `prepare` is of the graph that ran before training, if one did. `figures` are further keys.
std::string to_json(const graph::Profile& profile, const std::optional<graph::Profile>& prepare,
                    const std::map<std::string, double>& figures = {});

/// Of a profile.json, what `graph --profile` shows. Throws UsageError if it is not one.
graph::Profile read_profile(const Path& path);

}  // namespace flowtrain
