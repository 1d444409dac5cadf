#pragma once

#include <deque>
#include <exception>

#include "graph/node.h"

namespace flowtrain::graph {

/// Runs the nodes on a tbb::flow::graph until all have ended. Returns the first failure, a NodeError, if there is one.
std::exception_ptr run_nodes(std::deque<Node>& nodes, int threads);

}  // namespace flowtrain::graph
