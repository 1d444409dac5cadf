#pragma once

#include "gpu/host_tensor.h"
#include "gpu/models/config.h"
#include "nodes/batching/batch.h"
#include "nodes/batching/vocabularies.h"

namespace flowtrain {

/// A trained model in host memory.
struct SavedModel {
  gpu::ModelConfig config;               ///< Whole, with the vocabularies' sizes and the length.
  std::vector<gpu::HostTensor> weights;  ///< Under flowtrain's names.
  Vocabularies vocabularies;
  std::vector<VocabularyOptions> vocabulary_options;  ///< Each with its file in `folder`.
  BatchOptions batch;                                 ///< As it was trained, or what suits it.
  Path folder;                                        ///< The checkpoint, or the Hugging Face folder.
  Path job_file;                                      ///< The run's job as it ran. Empty if there is none.
};

/// `run` is an output folder, which stands for its best checkpoint; one checkpoint's folder; or a Hugging Face folder.
/// Throws UsageError if it is none of these.
SavedModel load_saved_model(const Path& run);

}  // namespace flowtrain
