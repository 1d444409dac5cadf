#pragma once

#include "nodes/corpus/source/pass_gate.h"
#include "nodes/wiring/pipeline.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain {

/// read > decompress > parse: the records in the files' order, once for each pass, which their `epoch` then counts.
/// All of a pass comes out before the next is awaited. Wiring reads no corpus.
graph::Stream<RecordBlock> wire_files(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset,
                                      const std::shared_ptr<PassGate>& passes);

}  // namespace flowtrain
