#pragma once

// A run's profile says where its time went. It is stored as profile.json, and can be described as text for a person.

#include <map>

#include "gpu/tape/stopwatch.h"
#include "graph/profile.h"
#include "nodes/common/io/file.h"

namespace flowtrain {

struct DeviceProfile {
  std::string name;                                    ///< The name of the device's train node.
  std::vector<std::pair<std::string, double>> phases;  ///< Shares of the steady state, with the wait for input.
  std::vector<std::pair<std::string, double>> ops;     ///< Shares of a step, the heaviest first.
  double flops_per_s = 0;
  int64_t peak_bytes = 0;
  int64_t free_bytes = 0;
};

struct RunProfile {
  graph::Profile graph;
  std::optional<graph::Profile> prepare;  ///< The profile of the graph that ran before training, if one did.
  std::vector<DeviceProfile> devices;
  std::string job;                        ///< Tells jobs with the same nodes apart.
  std::map<std::string, double> figures;  ///< Further keys of profile.json.
  bool live = false;

  /// Adds a DeviceProfile for each train node of `graph`. `loads` must be in the order of those nodes.
  void add_devices(const std::vector<gpu::DeviceLoad>& loads);
};

std::string to_json(const RunProfile& profile);
/// The table of nodes, the devices, and the verdict.
std::string describe(const RunProfile& profile);
/// Throws UsageError if the file is not a whole profile.json.
RunProfile read_profile(const Path& path);

}  // namespace flowtrain
