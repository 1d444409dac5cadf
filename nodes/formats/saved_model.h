#pragma once

// A trained model is loaded here, from a checkpoint or from another tool's files.

#include <functional>

#include "gpu/host_tensor.h"
#include "gpu/models/config.h"
#include "nodes/batching/batch.h"
#include "nodes/store/run_state.h"
#include "nodes/vocabulary/vocabularies.h"

namespace flowtrain {

/// A trained model, whose weights stay in their files until they are read.
struct SavedModel {
  ModelSpec spec;
  gpu::ModelConfig config;  ///< The spec's model made complete, with the vocabularies' sizes and the length.
  std::vector<gpu::LazyTensor> weights;  ///< Under flowtrain's names. With LoRA, the base's and then the adapters.
  Vocabularies vocabularies;
  std::vector<VocabularyOptions> vocabulary_options;  ///< Each with its file in `folder`.

  Path folder;               ///< The checkpoint, or the folder of another tool's files.
  Path job_file;             ///< The run's job as it ran. Empty if there is none.
  bool has_softmax = true;   ///< ELMo's files may lack the softmax, and then may lack the vocabulary too.
  Fingerprint fingerprint;   ///< Empty unless the model comes from a checkpoint.
  bool knows_chats = false;  ///< flowtrain has trained it on chats.

  /// bf16 if its matrices are all stored so, and otherwise f32.
  gpu::DType stored_type() const;
};

inline bool is_adapter_tensor(const std::string& name) { return name.find(".lora_") != std::string::npos; }

/// A hash of the names and values of all the weights but the adapters, whatever files and types hold them. It reads
/// them all, and so throws for any that is damaged.
std::string hash_of(const std::vector<gpu::LazyTensor>& weights);

/// `run` is as for `read_model_info`, and may be live. `base` is where LoRA's frozen model now lies, or is empty for
/// the place that the adapters name. Throws UsageError if that is another model than they were trained on.
SavedModel load_saved_model(const Path& run, const Path& base = {});
/// As `load_saved_model`, but a Marian model need have no vocabulary, since a job may give that.
SavedModel load_weights_of(const Path& run);

/// Calls `read`, and again if it fails while the checkpoints of any of these output folders come and go.
void read_beside_live_runs(const std::vector<Path>& runs, const std::function<void()>& read);

}  // namespace flowtrain
