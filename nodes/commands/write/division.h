#pragma once

// Ranks divide a `[write]` by its files. Each gets a run of them, of about the same bytes, in the order in which they
// are written. So the ranks' outputs, one after another, are what one process would write.

#include "nodes/wiring/workspace.h"

namespace flowtrain {

class Division {
 public:
  /// Divides the job among the ranks of its devices. `job` must outlive the division. Throws UsageError for a stream.
  explicit Division(const Job& job);

  /// The job with only this rank's files, for one machine. Its order has only the datasets that it has files of.
  Job own_part() const;
  /// How many ranks have no file.
  int idle_ranks() const;
  /// Tells the dedup nodes whom they work with, in a pass that each rank begins after `done[rank]` of its datasets.
  void connect(Workspace& workspace, const std::vector<uint64_t>& done) const;

 private:
  /// The ranks that have files of a dataset, in ascending order.
  std::vector<int> readers_of(size_t dataset) const;
  /// Whether a rank that has done so many of its datasets has yet to write this one.
  bool is_pending(size_t dataset, int rank, uint64_t done) const;

  const Job& job_;
  gpu::Machines& machines_;
  std::vector<std::vector<int>> ranks_;  // For each dataset, the rank of each file of its first side.
};

}  // namespace flowtrain
