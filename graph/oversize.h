#pragma once

// A buffer lets an item that is larger than its bound pass alone, and each worker holds an item or two. So a run of
// huge items would put one in every buffer and every worker. Instead, the node that first makes such an item asks for a
// permit, which travels with the item and with what is made of it.

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>

#include "graph/graph.h"

namespace flowtrain::graph {

/// Counts against an Oversize's allowance until its last copy goes.
using Permit = std::shared_ptr<void>;

/// Gives permits up to an allowance. Beyond that it gives one only on demand: when every node from the maker to a sink
/// is hungry for what the maker sends next. So there is then one such item for each sink, and no deadlock. Thread-safe.
class Oversize : public std::enable_shared_from_this<Oversize> {
 public:
  /// Sets the allowance. Call it once the graph is wired, and before it runs. Until then, the allowance is unlimited.
  void watch(Graph& graph, size_t allowance);

  /// Returns a permit for `bytes`, or null if the allowance has no room.
  Permit try_take(size_t bytes);
  /// Waits for room or for demand, and returns a permit, or null once the output of `maker` is not wanted. Call it from
  /// the body of `maker`, one call at a time.
  Permit take(Node& maker, size_t bytes);

 private:
  struct Waiter {
    size_t bytes = 0;
    Condition woken;
  };

  Permit grant(size_t bytes);
  void release(size_t bytes);
  /// From each sink, follows the hunger to the node that holds it up, and tells that node.
  void pass_demand_on();

  std::vector<Node*> sinks_;
  size_t allowance_ = SIZE_MAX;
  std::mutex mutex_;
  size_t granted_ = 0;
  std::map<const Node*, Waiter*> waiters_;
  std::atomic<bool> any_waiter_ = false;
};

}  // namespace flowtrain::graph
