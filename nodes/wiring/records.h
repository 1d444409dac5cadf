#pragma once

// These functions wire the nodes from a dataset's files to its clean records. What they are given must outlive the
// pipeline.

#include "nodes/wiring/pipeline.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain {

/// Wires read > decompress > parse > filter > dedup, which gives the records in the files' order. A stream gives only
/// the first epoch.
graph::Stream<RecordBlock> wire_records(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset,
                                        Epochs epochs);

/// Wires the nodes of `wire_records`, and then shuffle if the dataset asks for it. The first epoch's records before
/// `first_record` may be left out, and are then counted as `skipped`.
graph::Stream<RecordBlock> wire_ordered_records(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset,
                                                Epochs epochs, uint64_t first_record = 0);

/// One pass of `wire_records`, for a node that takes in several datasets one after another.
struct QueuedRecords {
  graph::Stream<RecordBlock> records{};
  std::function<void()> end_turn = [] {};  ///< The consuming node calls this once it has all of the records.
};
QueuedRecords wire_queued_records(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset);

/// Runs one pass of `wire_records` into `visit`, which gives how much memory it now holds, for `purpose`.
void read_records(const Job& job, const Workspace& workspace, const Dataset& dataset, const std::string& purpose,
                  const std::function<size_t(const RecordBlock&)>& visit);

}  // namespace flowtrain
