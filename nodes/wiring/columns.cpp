#include "nodes/wiring/columns.h"

#include "nodes/common/errors.h"

namespace flowtrain {

graph::Stream<RecordBlock> wire_columns(Pipeline& /*pipeline*/, const Workspace& /*workspace*/, const Dataset& dataset,
                                        const std::shared_ptr<PassGate>& /*passes*/) {
  throw UsageError(dataset.key() + ": this build cannot read Parquet or Arrow files.\n  Save the text as JSONL.");
}

}  // namespace flowtrain
