#pragma once

// Watchers report on a graph while it runs. Add them before the graph starts.

#include "graph/graph.h"
#include "nodes/common/io/file.h"

namespace flowtrain {

/// Logs which node waits for what, once the node that sets the pace has had no item for `seconds`, and after twice as
/// long again each time.
void log_stalls(graph::Graph& graph, double seconds);

/// At the graph's end, writes when each node was busy, as the JSON that Perfetto and Chrome's tracer open.
void write_trace(graph::Graph& graph, const Path& file);

/// Keeps `text` in a file, fresh every second, until the graph ends.
void keep_live_file(graph::Graph& graph, const Path& file, std::function<std::string()> text);

}  // namespace flowtrain
