#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/buffer.h"
#include "graph/meter.h"

namespace flowtrain::graph {

struct NodeSpec {
  std::string kind;
  std::string label;       ///< What tells this node from others of its kind, if there can be any.
  size_t buffer = 0;       ///< The bound of each of its outputs, in bytes.
  int workers = 1;         ///< Only a stage with parallel work has more than one.
  bool sets_pace = false;  ///< Its items are the graph's progress, and its first ends the start-up.
  /// Its body waits only for other nodes and for disks, so it may run on a fiber where the graph has many such.
  bool may_share_thread = false;

  std::string name() const { return label.empty() ? kind : kind + ":" + label; }
};

/// A stage with its types erased. The templates of stages.h fill it in.
struct StageLogic {
  /// Serial. The next message, or none until more input comes.
  std::function<std::optional<Message>()> pull;
  /// Serial. Which input must come next, or none when the stage is done.
  std::function<std::optional<size_t>()> wanted;
  /// Serial. That input's next message, or none at its end.
  std::function<void(size_t, std::optional<Message>)> push;
  /// Optional. Runs in parallel on what `pull` gave; the results leave in that order.
  std::function<Message(Message)> work;
};

struct Node;

/// A node's output, and the buffer behind it.
struct Edge {
  Edge(Node& producer, size_t bound) : from(producer), buffer(bound) {}

  Node& from;
  Node* to = nullptr;
  Buffer buffer;
};

/// What is run, drawn and profiled: a stage on oneTBB's threads, or else a body on a thread of its own.
struct Node {
  explicit Node(NodeSpec node_spec) : spec(std::move(node_spec)), meter(spec.workers) {}

  Edge& add_output() { return outputs.emplace_back(*this, spec.buffer); }
  /// Throws if another node already reads the edge.
  void add_input(Edge& edge);

  NodeSpec spec;
  Meter meter;
  std::vector<Edge*> inputs;
  std::deque<Edge> outputs;
  StageLogic stage;
  std::function<void()> body;

  // For the graph's own use, in bounding huge items.
  std::atomic<const Edge*> last_awaited = nullptr;
  /// Optional. Called, perhaps often, while a sink is hungry for what this node sends next and a permit is awaited.
  std::function<void()> on_demand;
};

}  // namespace flowtrain::graph
