#pragma once

// The nodes that turn a dataset's files into records are wired here.

#include "nodes/corpus/source/pass_gate.h"
#include "nodes/wiring/pipeline.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain {

/// Wires read > decompress > parse, which gives the records in the files' order, once for each pass. A block's `epoch`
/// counts the passes. All of a pass comes out before the next is awaited. Wiring reads no corpus.
graph::Stream<RecordBlock> wire_files(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset,
                                      const std::shared_ptr<PassGate>& passes);

/// Whether the dataset's records must be hashed, so that its passes can be compared.
bool may_be_read_twice(const Job& job, const Workspace& workspace, const Dataset& dataset, const PassGate& passes);

}  // namespace flowtrain
