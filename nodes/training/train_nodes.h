#pragma once

// Each device has a train node, with its own buffer of the same batches. The first decides on each step, and the
// others follow its orders.

#include "graph/graph.h"
#include "graph/ports.h"
#include "nodes/replicas/replicas.h"

namespace flowtrain {

/// The train nodes as the first of them sees them: it takes the batches, and orders each step on every device.
class TrainNodes {
 public:
  /// Adds a node for each label. The caller gives the first its body. `batches` must come from a stage. `replicas` may
  /// be null if they never train.
  TrainNodes(graph::Graph& graph, graph::Stream<Batch> batches, const std::vector<std::string>& labels,
             Replicas* replicas);

  graph::Node& first() const { return *first_; }
  /// Returns the first node's next batch. Returns null at the stream's end, or when `interrupt` is requested with no
  /// batch waiting.
  std::shared_ptr<const Batch> next(const std::stop_token& interrupt) const { return batches_.next_shared(interrupt); }
  /// Queues a step on every device. The batch must be the next that is not empty.
  std::function<gpu::StepOutcome()> train(const Batch& batch, const StepOrder& order) const;

 private:
  Replicas* replicas_;
  graph::Node* first_;
  graph::Inlet<Batch> batches_;
  std::vector<graph::Outlet<StepOrder>> orders_;
};

}  // namespace flowtrain
