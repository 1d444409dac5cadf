#pragma once

#include "nodes/corpus/passes.h"
#include "nodes/job/pipeline.h"
#include "nodes/job/workspace.h"

namespace flowtrain {

/// read > decompress > parse: the records in the files' order, once for each pass, which their `epoch` then counts.
/// All of a pass comes out before the next is awaited. Wiring reads no corpus.
graph::Stream<RecordBlock> wire_files(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset,
                                      const std::shared_ptr<Passes>& passes);

}  // namespace flowtrain
