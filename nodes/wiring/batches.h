#pragma once

// The tokenize and batch nodes are wired here, for the training data and the held-out sets. What they are given must
// outlive the pipeline.

#include "nodes/batching/batcher.h"
#include "nodes/inference/held_out_sets.h"
#include "nodes/wiring/pipeline.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain {

/// Wires tokenize > batch for the training data. The blocks of `input` must begin at the bookmark of `options.start`.
graph::Stream<Batch> wire_batches(Pipeline& pipeline, graph::Stream<MixedBlock> input, const Vocabularies* vocabularies,
                                  const Batcher::Options& options);

/// What the census of the job's training data is judged by.
CensusJudge::Options advice_for(const Job& job);

/// The job's held-out sets, from their files on.
class HeldOutStreams {
 public:
  HeldOutStreams(Pipeline& pipeline, const Workspace& workspace, const Vocabularies* vocabularies);

  /// Makes the sets' streams of batches the inputs of `node`.
  std::vector<HeldOutInlet> into(graph::Node& node) const;

 private:
  const Job& job_;
  std::vector<graph::Stream<Batch>> streams_;
  std::vector<std::function<void()>> end_turns_;
  std::vector<std::shared_ptr<HeldOutTexts>> records_;
};

/// Runs a graph that only reads the job's held-out sets, as training would, and gives them to `take_in`.
void read_held_out_sets(const Job& job, const Workspace& workspace, const Vocabularies& vocabularies,
                        const std::function<void(const std::vector<HeldOutInlet>&, MemoryBudget&)>& take_in);

}  // namespace flowtrain
