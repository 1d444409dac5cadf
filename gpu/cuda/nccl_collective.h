#pragma once

// NCCL is loaded by the first of these, which throws if it cannot be. FLOWTRAIN_NCCL_LIBRARY names another library.

#include <utility>
#include "gpu/cuda/cuda_backend.h"

namespace flowtrain::gpu::cuda {

std::string nccl_version();
std::string new_nccl_id();
std::unique_ptr<Collective> join_nccl(const Placement& placement, const NcclOptions& options);

}  // namespace flowtrain::gpu::cuda
