#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace flowtrain::graph {

struct NodeProfile {
  std::string name;
  std::string kind;
  int workers = 1;
  /// What the node sent on; for a sink, what it received.
  uint64_t items = 0;
  uint64_t bytes = 0;
  /// Shares of the graph's time, averaged over the workers. What is left of 1 came after the node had finished.
  double busy = 0;
  double starved = 0;  ///< Waiting for input.
  double blocked = 0;  ///< Waiting for a later node.
  uint64_t buffer_bytes = 0;
  uint64_t buffer_peak_bytes = 0;
};

struct Profile {
  double seconds = 0;
  std::vector<NodeProfile> nodes;
};

}  // namespace flowtrain::graph
