#pragma once

// These functions convert between flowtrain's tensors and those of GPT-2 and Llama, as `transformers` names them and
// lays them out.

#include "gpu/host_tensor.h"
#include "gpu/models/config.h"

namespace flowtrain {

/// Whether a language model is taken for a Llama, and not for a GPT-2.
inline bool is_llama(const gpu::ModelConfig& config) { return config.positions == gpu::ModelConfig::Positions::rotary; }

/// Whether a tensor of `transformers` is a mask or a table that follows from the config.
bool is_derived_tensor(const std::string& name);

/// Converts the tensors of `transformers` to flowtrain's names and layouts. Throws, with the tensor's name in
/// `transformers`, if one is missing, left over, of another shape, or not finite. Its errors complete a sentence that
/// begins with the folder's name.
std::vector<gpu::HostTensor> from_hugging_face(const gpu::ModelConfig& config, std::vector<gpu::HostTensor> theirs);

/// Converts flowtrain's tensors to the names and layouts of `transformers`. A bias that `ours` lacks is zeros.
std::vector<gpu::HostTensor> to_hugging_face(const gpu::ModelConfig& config, std::vector<gpu::HostTensor> ours);

}  // namespace flowtrain
