#pragma once

// A saved model's settings are read here, without loading the model.

#include <map>
#include <string>
#include <vector>

#include "nodes/store/run_state.h"
#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// What a RUN says of itself, short of its weights and tokens. It is quick to read.
struct ModelInfo {
  enum class Format : std::uint8_t { checkpoint, hugging_face, elmo };

  Path folder;    ///< The checkpoint, or the folder of another tool's files. No link is in it.
  Path job_file;  ///< The job of the run that holds the checkpoint. Empty if there is none.
  Format format = Format::checkpoint;
  ModelSpec spec;
  /// The keys of `[vocab]` that its vocabularies were, or could have been, made with: dotted, with their values in
  /// TOML.
  std::map<std::string, std::string> vocabulary_keys;
  std::vector<VocabularyOptions> vocabularies;  ///< Each with its file in `folder`. ELMo's files may have none.
  Fingerprint fingerprint;                      ///< Empty unless the model is a checkpoint.
  std::string weights_hash;                     ///< Tells two models apart, wherever they lie.
};

/// What `checkpoints/best` or `checkpoints/last` stands for, by the checkpoints themselves where the link is lacking.
/// Empty if the output folder has none.
Path linked_checkpoint(const Path& output, const std::string& link);

/// `run` is an output folder, which stands for its best checkpoint; one checkpoint's folder; or a folder of Hugging
/// Face or ELMo files. Throws UsageError if it is none of these.
ModelInfo read_model_info(const Path& run);

}  // namespace flowtrain
