#pragma once

// These functions turn the options in a Marian model into a ModelConfig, and back.

#include "gpu/models/config.h"
#include "nodes/common/io/file.h"

namespace flowtrain::marian {

/// The config has the vocabularies' sizes, and a `source_vocabulary` unless all embeddings are tied. Throws UsageError,
/// with the option's name, for one that flowtrain lacks or does not know. `file` is for messages.
gpu::ModelConfig read_options(const std::string& yaml, const Path& file);

/// Throws UsageError, with the keys of `[model]` that are in the way, unless Marian computes this model exactly.
void check_shape(const gpu::ModelConfig& config);
std::string write_options(const gpu::ModelConfig& config);

}  // namespace flowtrain::marian
