#include "graph/oversize.h"

namespace flowtrain::graph {
namespace {

bool is_sink(const Node& node) { return node.spec.sets_pace || node.outputs.empty(); }

/// Returns whether every buffer from `maker` to its sink is hungry. The check runs downstream, as items move, so that
/// no item can slip past it unseen.
bool is_demanded(const Node& maker) {
  for (const Node* node = &maker; !is_sink(*node); node = node->outputs.front().to) {
    if (!node->outputs.front().buffer.hungry()) return false;
  }
  return true;
}

}  // namespace

void Oversize::watch(Graph& graph, size_t allowance) {
  allowance_ = allowance;
  for (Node& node : graph.nodes()) {
    if (is_sink(node)) sinks_.push_back(&node);
    for (Edge* edge : node.inputs) {
      edge->buffer.on_hunger([this, edge] {
        edge->to->last_awaited = edge;
        if (!any_waiter_) return;
        const std::lock_guard lock(mutex_);
        pass_demand_on();
      });
    }
  }
}

Permit Oversize::try_take(size_t bytes) {
  const std::lock_guard lock(mutex_);
  return granted_ + bytes <= allowance_ ? grant(bytes) : nullptr;
}

Permit Oversize::take(Node& maker, size_t bytes) {
  maker.meter.idle_as(Meter::Idle::blocked);
  const Meter::Scope waiting(maker.meter, -1);
  const std::stop_token unwanted = maker.outputs.front().buffer.unwanted();
  Waiter waiter{bytes};
  std::unique_lock lock(mutex_);
  waiters_[&maker] = &waiter;
  any_waiter_ = true;
  pass_demand_on();
  waiter.woken.wait(lock, unwanted, [&] { return granted_ + bytes <= allowance_ || is_demanded(maker); });
  waiters_.erase(&maker);
  any_waiter_ = !waiters_.empty();
  return unwanted.stop_requested() ? nullptr : grant(bytes);
}

Permit Oversize::grant(size_t bytes) {
  granted_ += bytes;
  return {this, [self = shared_from_this(), bytes](void* /*oversize*/) { self->release(bytes); }};
}

void Oversize::release(size_t bytes) {
  const std::lock_guard lock(mutex_);
  size_t promised = granted_ -= bytes;
  for (const auto& [maker, waiter] : waiters_) {
    if (promised + waiter->bytes > allowance_) continue;
    promised += waiter->bytes;
    waiter->woken.notify_all();
  }
}

void Oversize::pass_demand_on() {
  for (const Node* node : sinks_) {
    for (const Edge* edge = nullptr;
         !waiters_.contains(node) && (edge = node->last_awaited) != nullptr && edge->buffer.hungry();) {
      node = &edge->from;
    }
    if (const auto found = waiters_.find(node); found != waiters_.end()) {
      found->second->woken.notify_all();
    } else if (node->on_demand) {
      node->on_demand();
    }
  }
}

}  // namespace flowtrain::graph
