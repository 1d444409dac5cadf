#pragma once

#include <memory>

#include "graph/stages.h"
#include "nodes/common/memory_budget.h"
#include "nodes/job/job.h"

namespace flowtrain {

/// A graph of a job's nodes, with blocks and buffers that fit its memory. The job must outlive it.
class Pipeline {
 public:
  /// Calls `wire` on a new pipeline, with ever smaller blocks until they fit. So `wire` must only add nodes.
  /// Throws UsageError, with the figure, if none do. `held` is the memory of held-out records that outlive it.
  static std::unique_ptr<Pipeline> fit(const Job& job, uint64_t held, const std::function<void(Pipeline&)>& wire);

  Pipeline(const Job& job, size_t block_bytes);

  graph::NodeSpec spec(const std::string& kind, const std::string& label = "") const;
  graph::NodeSpec parallel_spec(const std::string& kind, const Dataset& dataset) const;
  /// For memory that a node needs beside its blocks. `way_out` is what the user can do other than raise the budget.
  void reserve(uint64_t bytes, const std::string& purpose, const std::string& way_out = "");
  /// For a node that can use any amount: its `least`, and by weight a share of what nothing else needs. The result
  /// gives that once the wiring is done.
  std::function<size_t()> claim(const graph::NodeSpec& node, int weight, size_t least);
  /// Keeps so much out of the shares, or else half, for leases from `budget`.
  void expect_leases(uint64_t bytes) { leases_ += bytes; }
  /// Lets leases have the shares, once the nodes that claimed them have ended.
  void release_claims();

  /// Of the node with this name, which has made a claim.
  uint64_t memory_of(const std::string& node) const;
  /// The budget in which these nodes fit with the smallest blocks.
  uint64_t least_memory() const;

  const Job& job() const { return job_; }
  /// From 1 KiB to 1 MiB.
  size_t block_bytes() const { return block_bytes_; }
  graph::Graph& graph() { return graph_; }
  MemoryBudget& budget() { return budget_; }

 private:
  struct Reservation {
    uint64_t bytes = 0;
    std::string way_out;
  };

  struct Claim {
    int weight = 0;
    uint64_t least = 0;
  };

  uint64_t reserved_bytes() const;
  uint64_t shared_bytes() const;
  [[noreturn]] void refuse() const;
  /// The most that the buffers hold, and the nodes beside them.
  uint64_t bytes_in_flight() const;
  /// The part of that which `[node.KIND]` fixes.
  uint64_t bytes_in_set_buffers() const;

  const Job& job_;
  size_t block_bytes_;
  std::map<std::string, Reservation> reservations_;
  std::map<std::string, Claim> claims_;
  int weights_ = 0;
  uint64_t leases_ = 0;
  MemoryBudget budget_;
  graph::Graph graph_;
};

}  // namespace flowtrain
