#pragma once

#include "nodes/batching/batcher.h"
#include "nodes/job/pipeline.h"

namespace flowtrain {

/// tokenize > batch. `vocabularies` may be null in a graph that is only drawn.
graph::Stream<Batch> wire_batches(Pipeline& pipeline, graph::Stream<RecordBlock> input, const Dataset& dataset,
                                  bool announce, const Vocabularies* vocabularies, const Batcher::Options& options);

}  // namespace flowtrain
