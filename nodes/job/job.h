#pragma once

#include <map>
#include <optional>

#include "gpu/models/config.h"
#include "gpu/optim/config.h"
#include "nodes/batching/batch.h"
#include "nodes/batching/vocabulary.h"
#include "nodes/corpus/dataset.h"
#include "nodes/job/section.h"
#include "nodes/training/controller.h"
#include "nodes/training/devices.h"

namespace flowtrain {

/// A `[node.KIND]` table. 0 leaves the choice to the wiring.
struct NodeOptions {
  int workers = 0;
  uint64_t buffer = 0;
};

/// A job file, checked, with its defaults filled in and its files found.
struct Job {
  Path file;
  uint64_t seed = 1;
  Path output;
  Dataset data;
  std::vector<Dataset> held_out;  ///< The validation sets, then the test sets, each by name.

  /// None in a job that is only fed. Its vocabularies' sizes are not yet filled in.
  std::optional<gpu::ModelConfig> model;
  std::vector<VocabularyOptions> vocabularies;  ///< One for every field, or the source's and the target's.
  BatchOptions batch;
  int64_t micro_tokens = 0;  ///< 0 for what fits.
  gpu::OptimizerConfig optimizer;
  float label_smoothing = 0;
  TrainingPlan plan;
  int64_t keep_checkpoints = 3;

  DeviceOptions devices;
  int threads = 1;
  uint64_t memory = 0;
  Path scratch;  ///< Empty leaves it to the command.
  std::map<std::string, NodeOptions> nodes;

  std::vector<ResolvedKey> resolved;
};

/// Reads no corpus, but finds its files. Throws UsageError.
Job load_job(const JobSource& source);

}  // namespace flowtrain
