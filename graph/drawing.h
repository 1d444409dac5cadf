#pragma once

#include <string>

#include "graph/graph.h"
#include "graph/profile.h"

namespace flowtrain::graph {

/// A line for each node: its name, how it runs, its buffer, and who reads it.
/// With a profile, nodes that it names also show their share of time busy.
std::string to_text(const Graph& graph, const Profile* profile = nullptr);

/// Draws the graph in Graphviz's DOT language. Each node's id is its name.
std::string to_dot(const Graph& graph, const Profile* profile = nullptr);

/// A row for each node, with its counts and its shares of time.
std::string to_table(const Profile& profile);

/// Returns a colour as "#rrggbb", from white for an idle node to red for a busy one.
std::string colour_of(double busy);
/// Formats the edge's throughput, such as "3 MiB/s".
std::string rate_of(const EdgeProfile& edge, const Profile& profile);

/// Formats a size, such as "4 MiB" or "1.5 GiB".
std::string format_bytes(uint64_t bytes);

/// Trims a profile for a person to read. Where a kind has more than a few dozen nodes, as with thousands of datasets,
/// only the busiest stay. Edges stay if both their nodes do. `left_out` receives the number of nodes removed.
Profile busiest_of(const Profile& profile, size_t& left_out);

}  // namespace flowtrain::graph
