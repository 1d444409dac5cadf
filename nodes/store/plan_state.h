#pragma once

// A plan keeps in plan.json which of its steps are finished, and what each was made from.

#include <map>

#include "nodes/common/io/file.h"

namespace flowtrain {

struct PlanState {
  /// The hashes of what a step was run with.
  struct Origin {
    std::string settings;
    std::string until;
    std::map<std::string, std::string> inputs;

    bool operator==(const Origin&) const = default;
  };

  struct Step {
    std::string status;  ///< "started", "finished", or "redo" for one whose outputs are yet to be moved aside.
    Origin origin;
    double seconds = 0;  ///< The time of its starts that ended or were stopped, and not of those that were killed.
  };

  /// A file's hash holds for as long as its size and its time do.
  struct FileHash {
    uint64_t bytes = 0;
    int64_t modified = 0;
    std::string hash;
  };

  std::map<std::string, Step> steps;
  std::map<std::string, FileHash> files;
};

std::string to_json(const PlanState& state);
/// Empty if there is no such file. Throws if it is damaged, or from a later version.
PlanState read_plan_state(const Path& file);

}  // namespace flowtrain
