#pragma once

// The nodes between a dataset's parse node and its shuffle are wired here.

#include "nodes/corpus/record_ports.h"
#include "nodes/wiring/pipeline.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain {

/// Wires a node that passes records on from a thread of its own.
graph::Stream<RecordBlock> relay(Pipeline& pipeline, graph::NodeSpec spec, graph::Stream<RecordBlock> input,
                                 std::function<void(const RecordPorts&)> body);

/// Wires those of cleaners > filter > dedup > minhash > near_dedup that the dataset asks for. `may_withdraw` says that
/// the next node takes `RecordBlock::withdrawn`.
graph::Stream<RecordBlock> wire_cleaning(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset,
                                         graph::Stream<RecordBlock> records, bool may_withdraw);

}  // namespace flowtrain
