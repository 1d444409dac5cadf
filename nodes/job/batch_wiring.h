#pragma once

// tokenize > batch. What they are given must outlive the pipeline.

#include "nodes/batching/batcher.h"
#include "nodes/job/pipeline.h"
#include "nodes/job/workspace.h"
#include "nodes/training/held_out_sets.h"

namespace flowtrain {

/// Of the training data, whose blocks begin at the bookmark of `options.start`.
graph::Stream<Batch> wire_batches(Pipeline& pipeline, graph::Stream<MixedBlock> input, const Vocabularies* vocabularies,
                                  const Batcher::Options& options);

/// The job's held-out sets, from their files on.
class HeldOutStreams {
 public:
  HeldOutStreams(Pipeline& pipeline, const Workspace& workspace, const Vocabularies* vocabularies);

  /// Makes them the node's inputs.
  std::vector<HeldOutInlet> into(graph::Node& node) const;

 private:
  const Job& job_;
  std::vector<graph::Stream<Batch>> streams_;
  std::vector<std::shared_ptr<std::vector<std::string>>> records_;
};

}  // namespace flowtrain
