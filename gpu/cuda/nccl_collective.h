#pragma once

// Declares the collective that sums over GPUs with NCCL. The first call to any function here loads NCCL, and throws if
// it cannot. FLOWTRAIN_NCCL_LIBRARY names another library to load.

#include <utility>
#include "gpu/cuda/cuda_backend.h"

namespace flowtrain::gpu::cuda {

std::string nccl_version();
std::string new_nccl_id();
std::unique_ptr<Collective> join_nccl(const Placement& placement, const NcclOptions& options);

}  // namespace flowtrain::gpu::cuda
