#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace flowtrain::graph {

/// Shares of some time, averaged over a node's workers. What is left of 1 came after the node had finished.
struct Shares {
  double busy = 0;
  double starved = 0;  ///< Holds the share spent waiting for input.
  double blocked = 0;  ///< Holds the share spent waiting for a downstream node.
};

struct NodeProfile {
  std::string name;
  std::string kind;
  int workers = 1;
  bool own_thread = false;  ///< This is false if the node shares the graph's threads.
  bool sets_pace = false;
  /// What the node sent on; for a sink, what it received.
  uint64_t items = 0;
  uint64_t bytes = 0;
  Shares whole;
  Shares steady;  ///< Covers only the time after the start-up.
  uint64_t buffer_bytes = 0;
  uint64_t buffer_peak_bytes = 0;
};

struct EdgeProfile {
  std::string from;
  std::string to;
  uint64_t bytes = 0;
  double fill = 0;  ///< The mean share of its buffer that was in use.
};

struct Profile {
  double seconds = 0;
  /// The start-up lasts until the node that sets the pace has its first item, or for the whole run if it has none.
  double startup_seconds = 0;
  int threads = 1;
  int cores = 1;  ///< Counts the cores that the process may use.
  /// The next two fields are means over the steady state, or over the start-up if the run got no further.
  double used_cores = 0;             ///< Counts the cores that this process used.
  std::optional<double> free_cores;  ///< Counts the cores that no process used, if the system reports it.
  std::vector<NodeProfile> nodes;
  std::vector<EdgeProfile> edges;

  double steady_seconds() const { return seconds - startup_seconds; }
};

}  // namespace flowtrain::graph
