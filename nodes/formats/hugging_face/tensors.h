#pragma once

// How `transformers` names and lays out the tensors of GPT-2 and of Llama.

#include "gpu/host_tensor.h"
#include "gpu/models/config.h"

namespace flowtrain {

/// Of the two shapes, which a language model is taken for.
inline bool is_llama(const gpu::ModelConfig& config) { return config.positions == gpu::ModelConfig::Positions::rotary; }

/// Whether a tensor of theirs is a mask or a table that follows from the config.
bool is_derived_tensor(const std::string& name);

/// Throws, with the name that they give it, if a tensor is missing, left over, of another shape, or not finite. Its
/// errors complete a sentence that begins with the folder's name.
std::vector<gpu::HostTensor> from_hugging_face(const gpu::ModelConfig& config, std::vector<gpu::HostTensor> theirs);

/// The reverse. A bias that `ours` lacks is zeros.
std::vector<gpu::HostTensor> to_hugging_face(const gpu::ModelConfig& config, std::vector<gpu::HostTensor> ours);

}  // namespace flowtrain
