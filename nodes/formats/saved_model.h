#pragma once

// A trained model is loaded here, from a checkpoint or from another tool's files.

#include <functional>

#include "gpu/host_tensor.h"
#include "gpu/models/config.h"
#include "nodes/batching/batch.h"
#include "nodes/store/run_state.h"
#include "nodes/vocabulary/vocabularies.h"

namespace flowtrain {

/// A trained model in host memory.
struct SavedModel {
  ModelSpec spec;
  gpu::ModelConfig config;  ///< The spec's model made complete, with the vocabularies' sizes and the length.
  std::vector<gpu::HostTensor> weights;  ///< Under flowtrain's names.
  Vocabularies vocabularies;
  std::vector<VocabularyOptions> vocabulary_options;  ///< Each with its file in `folder`.

  Path folder;              ///< The checkpoint, or the folder of another tool's files.
  Path job_file;            ///< The run's job as it ran. Empty if there is none.
  bool has_softmax = true;  ///< ELMo's files may lack the softmax, and then may lack the vocabulary too.
  Fingerprint fingerprint;  ///< Empty unless the model comes from a checkpoint.
};

/// `run` is an output folder, which stands for its best checkpoint; one checkpoint's folder; or a folder of Hugging
/// Face or ELMo files. Throws UsageError if it is none of these. A run may be live.
SavedModel load_saved_model(const Path& run);

/// Calls `read`, and again if it fails while the checkpoints of any of these output folders come and go.
void read_beside_live_runs(const std::vector<Path>& runs, const std::function<void()>& read);

}  // namespace flowtrain
