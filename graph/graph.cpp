#include "graph/graph.h"

#include <algorithm>
#include <chrono>

#include "graph/runners.h"

namespace flowtrain::graph {

void Node::add_input(Edge& edge) {
  if (edge.to != nullptr) throw std::logic_error("two nodes read one output of " + edge.from.spec.name());
  edge.to = this;
  inputs.push_back(&edge);
}

Node& Graph::add(NodeSpec spec) {
  if (std::ranges::any_of(nodes_, [&](const Node& node) { return node.spec.name() == spec.name(); })) {
    throw std::logic_error("two nodes are named " + spec.name());
  }
  return nodes_.emplace_back(std::move(spec));
}

void Graph::run() {
  for (const Node& node : nodes_) {
    for (const Edge& edge : node.outputs) {
      if (edge.to == nullptr) throw std::logic_error("nothing reads an output of " + node.spec.name());
    }
  }
  const auto start = std::chrono::steady_clock::now();
  const std::exception_ptr failure = run_nodes(nodes_, threads_);
  seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (failure) std::rethrow_exception(failure);
}

Profile Graph::profile() {
  Profile profile{.seconds = seconds_};
  const auto share = [&](double seconds) { return seconds_ > 0 ? seconds / seconds_ : 0; };
  for (Node& node : nodes_) {
    const Meter::Reading reading = node.meter.read();
    NodeProfile& entry = profile.nodes.emplace_back(NodeProfile{.name = node.spec.name(),
                                                                .kind = node.spec.kind,
                                                                .workers = node.spec.workers,
                                                                .items = reading.items,
                                                                .bytes = reading.bytes,
                                                                .busy = share(reading.busy),
                                                                .starved = share(reading.starved),
                                                                .blocked = share(reading.blocked)});
    for (const Edge& edge : node.outputs) {
      entry.buffer_bytes = edge.buffer.bound();
      entry.buffer_peak_bytes = std::max(entry.buffer_peak_bytes, edge.buffer.peak_bytes());
    }
  }
  return profile;
}

}  // namespace flowtrain::graph
