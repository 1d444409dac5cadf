#pragma once

// A saved model's settings are read here, without loading the model.

#include <map>
#include <string>
#include <vector>

#include "gpu/tensor.h"
#include "nodes/store/run_state.h"
#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// What a RUN says of itself, short of its weights and tokens. It is quick to read.
struct ModelInfo {
  enum class Format : std::uint8_t { checkpoint, hugging_face, peft, elmo, marian };

  Path folder;    ///< The checkpoint, the folder of another tool's files, or Marian's .npz.
  Path job_file;  ///< The job of the run that holds the checkpoint. Empty if there is none.
  Format format = Format::checkpoint;
  ModelSpec spec;
  /// The keys of `[vocab]` that its vocabularies were, or could have been, made with: dotted, with their values in
  /// TOML.
  std::map<std::string, std::string> vocabulary_keys;
  std::vector<VocabularyOptions>
      vocabularies;         ///< Each with its file in `folder`. ELMo's and Marian's files may have none.
  Fingerprint fingerprint;  ///< Empty unless the model is a checkpoint.
  gpu::DType stored_type = gpu::DType::f32;  ///< What its settings say that its matrices are stored in.
  bool knows_chats = false;                  ///< flowtrain has trained it on chats.
  std::string weights_hash;                  ///< Tells two models apart, wherever they lie.
  bool has_two_vocabularies = false;         ///< For Marian's files: each side has an embedding of its own.
};

/// What `checkpoints/best` or `checkpoints/last` stands for, by the checkpoints themselves where the link is lacking.
/// Empty if the output folder has none.
Path linked_checkpoint(const Path& output, const std::string& link);

/// `run` is an output folder, which stands for its best checkpoint; one checkpoint's folder; a folder of Hugging Face,
/// peft, Marian or ELMo files; Marian's .npz; or "hf:OWNER/NAME". Throws UsageError if it is none of these. With
/// `only_config`, a Hugging Face folder needs only its config.json, and its vocabulary has a size but no file.
ModelInfo read_model_info(const Path& run, bool only_config = false);

}  // namespace flowtrain
