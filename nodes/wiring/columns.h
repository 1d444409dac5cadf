#pragma once

// The nodes that turn a dataset's Parquet or Arrow files into records are wired here.

#include "nodes/corpus/source/pass_gate.h"
#include "nodes/wiring/pipeline.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain {

/// Gives the records of a columnar dataset in the files' order, once for each pass, as `wire_files` does for others.
graph::Stream<RecordBlock> wire_columns(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset,
                                        const std::shared_ptr<PassGate>& passes);

}  // namespace flowtrain
