#pragma once

// These functions wire the graphs that a job can run as. What they are given must outlive the graph.

#include "nodes/curriculum/mixer.h"
#include "nodes/training/trainer.h"
#include "nodes/wiring/pipeline.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain {

/// What the training graph works with. Left empty, it gives a graph that can be drawn but not run.
struct TrainingParts {
  Trainer* trainer = nullptr;
  const Vocabularies* vocabularies = nullptr;
  Cursor start;
  int64_t steps_done = 0;
  std::vector<Account> accounts;  ///< What is known of the datasets, and is already in the log.
  Replicas* replicas = nullptr;
};

std::unique_ptr<Pipeline> wire_training(const Job& job, const Workspace& workspace, const TrainingParts& parts);

/// The training graph as far as its batches, which go to `consume` in the first of the train nodes with these labels.
std::unique_ptr<Pipeline> wire_trial(const Job& job, const Workspace& workspace, const TrainingParts& parts,
                                     const std::vector<std::string>& labels,
                                     const std::function<void(const TrainNodes&)>& consume);

/// What one pass over the training data finds out.
struct Preparation {
  std::vector<Account> accounts;
  Vocabularies vocabularies;
  bool needs_vocabularies = true;              ///< A sink that takes text needs none.
  std::function<void(graph::Graph&)> observe;  ///< If it is set, it sees the pass's graph before that runs.
  bool announce = true;                        ///< Whether to log the counts.
};

/// Counts the training data, and with `learn` learns whichever of `result.vocabularies` are yet to be learned.
/// If the workspace keeps its scratch, the first epoch's shuffle is then ready there.
std::unique_ptr<Pipeline> wire_preparation(const Job& job, const Workspace& workspace, bool learn, Preparation& result);

/// Wires a graph that ends in a pipe node, which calls `consume` with the mixed and modified records.
std::unique_ptr<Pipeline> wire_feed(const Job& job, const Workspace& workspace, const Mixer::Options& options,
                                    const std::function<void(const graph::Inlet<MixedBlock>&)>& consume);

/// The graph of `run`, or of `feed` for a job with no model. It cannot be run.
std::unique_ptr<Pipeline> wire_for_drawing(const Job& job, const Workspace& workspace);

}  // namespace flowtrain
