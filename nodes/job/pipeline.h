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
  /// Throws UsageError, with the figure, if none do.
  static std::unique_ptr<Pipeline> fit(const Job& job, const std::function<void(Pipeline&)>& wire);

  Pipeline(const Job& job, size_t block_bytes);

  /// read > decompress > parse > dedup: the records in the files' order.
  graph::Stream<RecordBlock> records(const Dataset& dataset, Epochs epochs);
  /// The same, shuffled if the dataset says so.
  graph::Stream<RecordBlock> ordered_records(const Dataset& dataset, Epochs epochs);

  graph::NodeSpec spec(const std::string& kind, const std::string& label = "") const;
  graph::NodeSpec parallel_spec(const std::string& kind, const Dataset& dataset) const;
  /// For memory that a node needs beside its blocks. `way_out` is what the user can do other than raise the budget.
  void reserve(uint64_t bytes, const std::string& purpose, const std::string& way_out = "");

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

  uint64_t reserved_bytes() const;
  [[noreturn]] void refuse() const;
  /// The most that the buffers hold, and the nodes beside them.
  uint64_t bytes_in_flight() const;
  /// The part of that which `[node.KIND]` fixes.
  uint64_t bytes_in_set_buffers() const;

  const Job& job_;
  size_t block_bytes_;
  std::map<std::string, Reservation> reservations_;
  MemoryBudget budget_;
  graph::Graph graph_;
};

}  // namespace flowtrain
