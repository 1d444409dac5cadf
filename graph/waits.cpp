#include "graph/waits.h"

#include <set>

namespace flowtrain::graph {
namespace {

/// Returns the neighbour that `node` is waiting for, or null if its buffers show no wait.
Node* awaited_by(Node& node, Meter::Idle reason) {
  if (reason == Meter::Idle::blocked) {
    for (Edge& edge : node.outputs) {
      if (!edge.buffer.traffic().awaited) return edge.to;
    }
  }
  for (Edge* edge : node.inputs) {
    if (edge->buffer.traffic().awaited) return &edge->from;
  }
  return nullptr;
}

}  // namespace

std::string describe_waits(Node& from) {
  std::string text = from.spec.name();
  std::set<Node*> seen{&from};
  for (Node* node = &from;;) {
    const std::optional<Meter::Idle> idle = node->meter.idle();
    if (!idle) return text + " is at work";
    if (idle == Meter::Idle::not_running) return text + " is not running";
    node = awaited_by(*node, *idle);
    if (node == nullptr || !seen.insert(node).second) return text + " waits for a free thread";
    text += " waits for " + node->spec.name() + ", which";
  }
}

}  // namespace flowtrain::graph
