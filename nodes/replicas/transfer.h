#pragma once

// Only rank 0 reads and writes checkpoints. These functions carry a run's tensors between it and the devices of all
// ranks a piece at a time, so that no process ever holds more than its own share.

#include "gpu/collective/machines.h"
#include "gpu/replica/replica.h"

namespace flowtrain {

/// Returns rank 0's tensors on every rank. All ranks must then read the same pieces in the same order.
std::vector<gpu::LazyTensor> broadcast_tensors(gpu::Machines& machines, std::vector<gpu::LazyTensor> tensors);

/// On rank 0, calls `use` with a snapshot that reads from the devices which hold each piece. The other ranks answer
/// those reads until `use` has returned. With state that is not sharded, give it one replica and `gpu::one_machine()`.
void lend_snapshot(gpu::Machines& machines, std::span<gpu::Replica* const> replicas,
                   const std::function<void(gpu::LazySnapshot)>& use);

}  // namespace flowtrain
