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
  /// Returns the next output, or nullopt until more input comes. Calls are serial.
  std::function<std::optional<Message>()> pull;
  /// Returns which input must come next, or nullopt when the stage is done. Calls are serial.
  std::function<std::optional<size_t>()> wanted;
  /// Receives the next message of the given input, or nullopt at that input's end. Calls are serial.
  std::function<void(size_t, std::optional<Message>)> push;
  /// If set, this runs in parallel on the messages from `pull`. The results leave in the order of those messages.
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

  // The graph itself uses these two members to bound the memory of huge items.
  std::atomic<const Edge*> last_awaited = nullptr;
  /// If set, this is called, perhaps often, while a sink is hungry for the node's next output and a permit is awaited.
  std::function<void()> on_demand;
};

}  // namespace flowtrain::graph
