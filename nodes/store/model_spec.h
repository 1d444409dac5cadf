#pragma once

// A spec says what a model is, apart from its weights and its tokens. A job's keys and each importer produce one, and a
// checkpoint stores one in its state.

#include <map>
#include <string>

#include "gpu/models/config.h"
#include "nodes/batching/batch.h"

namespace flowtrain {

struct ModelSpec {
  /// The vocabularies' sizes are left at 0, since the vocabularies give them. A `length` of 0 is `batch.length`.
  gpu::ModelConfig model;
  BatchOptions batch;  ///< The batches that the model was trained on, or ones that suit it.

  /// The frozen model that LoRA's adapters belong to.
  struct Base {
    std::string place;  ///< A RUN.
    std::string hash;   ///< The `hash_of` its weights. Empty for an adapter that another tool saved.
  } base;
};

/// The keys of `[model]` that give this config: dotted from "model.", with their values in TOML.
std::map<std::string, std::string> job_keys_of(const gpu::ModelConfig& config);

}  // namespace flowtrain
