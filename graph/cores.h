#pragma once

#include <optional>

namespace flowtrain::graph {

/// The cores that this process may run on, or fewer where a container's quota would throttle them.
int usable_cores();

/// Holds the CPU time so far, in seconds summed over cores.
struct CoreTime {
  double used = 0;             ///< Counts the time that this process has used.
  std::optional<double> idle;  ///< Counts the idle time of the cores that this process may run on.
};
CoreTime core_time();

}  // namespace flowtrain::graph
