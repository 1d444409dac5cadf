#pragma once

// Converts between flowtrain's tensors and Marian's, whose matrices are [in, out] and whose vectors are [1, n].

#include "gpu/host_tensor.h"
#include "gpu/models/config.h"

namespace flowtrain::marian {

/// Throws if a tensor is missing, left over, of another shape or not finite. Those errors complete a sentence that
/// begins with the file's name.
std::vector<gpu::LazyTensor> import_tensors(const gpu::ModelConfig& config, std::vector<gpu::HostTensor> theirs);
/// A model with no bias on its output gets one of zeros.
std::vector<gpu::HostTensor> export_tensors(gpu::ModelConfig config, std::vector<gpu::LazyTensor> ours);

}  // namespace flowtrain::marian
