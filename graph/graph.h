#pragma once

#include <deque>
#include <stdexcept>
#include <string>

#include <mutex>
#include <set>
#include "graph/cores.h"
#include "graph/node.h"
#include "graph/profile.h"

namespace flowtrain::graph {

/// The first failure in a graph.
class NodeError : public std::runtime_error {
 public:
  NodeError(const std::string& node, const std::string& cause) : std::runtime_error(node + ": " + cause) {}
};

/// A second base for an exception that must leave the graph as it is, and not as a NodeError.
struct KeepsItsType {};

/// Nodes joined by bounded buffers, run as a tbb::flow::graph. Add nodes with the templates of stages.h.
///
/// A node that ends closes its outputs and abandons its inputs, and a stage whose output is abandoned ends. So the
/// graph finishes either when its sources run dry or when its sinks have had enough.
class Graph {
 public:
  /// `threads` caps oneTBB's threads in the whole process while the graph runs. One is always enough.
  explicit Graph(int threads) : threads_(threads) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// Throws if the name is taken.
  Node& add(NodeSpec spec);
  const std::deque<Node>& nodes() const { return nodes_; }
  std::deque<Node>& nodes() { return nodes_; }

  /// Runs once, until every node has ended. If one throws, stops them all and throws NodeError; no node then sees
  /// its input end.
  void run();
  /// Has a thread call `action` every so often while the graph runs. It may call `profile`, and must not throw.
  void every(double seconds, std::function<void()> action) { watchers_.emplace_back(seconds, std::move(action)); }
  /// Calls `action` once all nodes have ended, even after a failure.
  void at_end(std::function<void()> action) { endings_.push_back(std::move(action)); }
  /// Returns the profile of the run so far, or of the finished run, even if it failed.
  Profile profile();

 private:
  struct Moment {
    std::chrono::steady_clock::time_point time;
    CoreTime cores;
    std::vector<Meter::Reading> readings;
    std::vector<Buffer::Traffic> traffic;
  };

  Moment now();
  void note(std::optional<Moment>& moment);

  int threads_;
  std::deque<Node> nodes_;
  std::set<std::string> names_;
  std::vector<std::pair<double, std::function<void()>>> watchers_;
  std::vector<std::function<void()>> endings_;
  std::mutex mutex_;
  std::optional<Moment> started_;
  std::optional<Moment> steadied_;
  std::optional<Moment> ended_;
};

}  // namespace flowtrain::graph
