#pragma once

// The wiring adds its nodes to a `Pipeline`, which divides `resources.memory` among them.

#include <array>
#include <functional>
#include <map>
#include <memory>

#include "graph/oversize.h"
#include "graph/stages.h"
#include "nodes/common/memory_budget.h"
#include "nodes/corpus/source/reading_queue.h"
#include "nodes/job/job.h"

namespace flowtrain {

/// A graph of a job's nodes, with blocks and buffers that fit its memory. The job must outlive it.
class Pipeline {
 public:
  /// Datasets that are each read in one go wait in a queue, of which a few are read at a time.
  enum class Queue : std::uint8_t {
    shuffles,  ///< Each goes into a global shuffle.
    in_order,  ///< One node takes them in, one after another.
  };

  /// Calls `wire` on a new pipeline, with ever smaller blocks until they fit. So `wire` must only add nodes.
  /// Throws UsageError, with the figure, if none do. `held` is the memory of held-out records that outlive it.
  static std::unique_ptr<Pipeline> fit(const Job& job, uint64_t held, const std::function<void(Pipeline&)>& wire);

  Pipeline(const Job& job, size_t block_bytes);

  graph::NodeSpec spec(const std::string& kind, const std::string& label = "") const;
  graph::NodeSpec parallel_spec(const std::string& kind, const Dataset& dataset) const;

  /// Calls `wire`, whose nodes read the dataset when its turn comes, and need their memory only then. Gives the
  /// function that ends that turn. A stream is never held back, since its writer may be waiting.
  std::function<void()> in_turn(Queue queue, const Dataset& dataset, const std::function<void()>& wire);
  /// Within the `wire` of an `in_turn`, holds `passes` back until the dataset's turn, and returns the function that
  /// lets them begin early. Returns null if no turn is being wired.
  std::function<void()> await_turn(const std::shared_ptr<PassGate>& passes);
  bool wires_a_turn() const { return turn_open_; }

  /// Reserves memory that a node needs beside its blocks. `way_out` is what the user can do other than raise the
  /// budget.
  void reserve(uint64_t bytes, const std::string& purpose, const std::string& way_out = "");
  /// Reserves memory, for as long as the graph lasts, that all the nodes which name this purpose share.
  void reserve_once(uint64_t bytes, const std::string& purpose) { lasting_.reservations[purpose].bytes = bytes; }
  /// Claims memory for a node that can use any amount: its `least`, and by weight a share of what nothing else needs.
  /// The returned function gives that amount once the wiring is done.
  std::function<size_t()> claim(const graph::NodeSpec& node, int weight, size_t least);
  /// Keeps `bytes` out of the claims' shares, for leases from `budget` and for small things that nothing counts. In
  /// all, at most half of the spare memory is kept out.
  void expect_leases(uint64_t bytes) { leases_ += bytes; }
  /// Lets leases have the shares, once the nodes that claimed them have ended.
  void release_claims();

  /// The memory granted to the node with this name, which must have made a claim.
  uint64_t memory_of(const std::string& node) const;
  /// The budget in which these nodes fit with the smallest blocks.
  uint64_t least_memory() const;

  const Job& job() const { return job_; }
  /// The size of a block, from 1 KiB to 1 MiB.
  size_t block_bytes() const { return block_bytes_; }
  /// The size of a block from the mix on. Such a block also carries the place and the account of every dataset, and
  /// must outweigh those.
  size_t mixed_block_bytes() const { return block_of("", block_bytes_); }
  graph::Graph& graph() { return graph_; }
  MemoryBudget& budget() { return budget_; }
  graph::Oversize& oversize() { return *oversize_; }

 private:
  struct Reservation {
    uint64_t bytes = 0;
    std::string way_out;
  };

  struct Claim {
    int weight = 0;
    uint64_t least = 0;
  };

  /// What some nodes need.
  struct Needs {
    uint64_t in_flight = 0;       ///< The most that the buffers hold, and the nodes beside them.
    uint64_t in_set_buffers = 0;  ///< The part of `in_flight` that `[node.KIND]` fixes.
    std::map<std::string, Reservation> reservations;
    int weights = 0;

    uint64_t reserved() const;
    uint64_t bytes() const { return in_flight + reserved(); }
    Needs& operator+=(const Needs& other);
  };

  /// A dataset in a queue.
  struct Turn {
    Queue queue = Queue::shuffles;
    size_t first_node = 0;
    size_t end_node = 0;
    size_t place = 0;
    Needs needs;  ///< What the dataset's nodes need, apart from their buffers.
  };

  size_t block_of(const std::string& label, size_t block_bytes) const;
  void add_buffers(size_t first_node, size_t end_node, size_t block_bytes, Needs& needs) const;
  /// What the graph needs with blocks of `block_bytes`, when `width` datasets of each queue are read at a time.
  Needs needs(size_t block_bytes, size_t width) const;
  /// How many datasets of each queue to read at a time.
  size_t choose_width() const;
  /// Divides what is left of the budget, and readies the graph to run.
  void settle(const Needs& needed, size_t width);
  [[noreturn]] void refuse(const Needs& needed) const;
  Needs& open_needs() { return turn_open_ ? turns_.back().needs : lasting_; }

  const Job& job_;
  size_t block_bytes_;
  Needs lasting_;  ///< What the nodes that are in no queue need, apart from their buffers.
  std::vector<Turn> turns_;
  bool turn_open_ = false;
  std::array<ReadingQueue, 2> queues_;
  std::map<std::string, Claim> claims_;
  uint64_t leases_ = 0;
  uint64_t shared_bytes_ = 0;
  int weights_ = 0;
  MemoryBudget budget_;
  std::shared_ptr<graph::Oversize> oversize_ = std::make_shared<graph::Oversize>();
  graph::Graph graph_;
};

}  // namespace flowtrain
