#pragma once

// tokenize > batch. What they are given must outlive the pipeline.

#include "nodes/batching/batcher.h"
#include "nodes/job/pipeline.h"

namespace flowtrain {

/// Of the training data, whose blocks begin at the bookmark of `options.start`.
graph::Stream<Batch> wire_batches(Pipeline& pipeline, graph::Stream<MixedBlock> input, const Vocabularies* vocabularies,
                                  const Batcher::Options& options);

/// Of a held-out set.
graph::Stream<Batch> wire_batches(Pipeline& pipeline, graph::Stream<RecordBlock> input, const Dataset& dataset,
                                  const Vocabularies* vocabularies, const Batcher::Options& options);

}  // namespace flowtrain
