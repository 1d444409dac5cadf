#pragma once

#include <string>

#include "graph/graph.h"
#include "graph/profile.h"

namespace flowtrain::graph {

/// A line for each node: its name, how it runs, its buffer, and who reads it.
/// With a profile, nodes that it names also show their share of time busy.
std::string to_text(const Graph& graph, const Profile* profile = nullptr);

/// The same in Graphviz's language. Each node's id is its name.
std::string to_dot(const Graph& graph, const Profile* profile = nullptr);

/// A row for each node, with its counts and its shares of time.
std::string to_table(const Profile& profile);

/// From white for an idle node to red for a busy one, as "#rrggbb".
std::string colour_of(double busy);
/// Such as "3 MiB/s".
std::string rate_of(const EdgeProfile& edge, const Profile& profile);

/// Such as "4 MiB" or "1.5 GiB".
std::string format_bytes(uint64_t bytes);

/// For a person to read: of each kind with more than a few dozen nodes, as thousands of datasets bring, only the
/// busiest, and the edges between what is left. `left_out` receives how many nodes that leaves out.
Profile busiest_of(const Profile& profile, size_t& left_out);

}  // namespace flowtrain::graph
