#pragma once

// Declares the collective that works with any back end, because it sums in host memory.

#include "gpu/backend.h"
#include "gpu/collective/collective.h"
#include "gpu/collective/machines.h"

namespace flowtrain::gpu {

/// A collective for each of this process's devices. They sum in host memory, in the order of the devices, and then over
/// the machines. With `narrow_sums`, a row of f32 is summed over the machines in bf16. What they are given must outlive
/// them. Every rank must call it.
std::vector<std::unique_ptr<Collective>> make_host_collectives(std::span<Backend* const> backends, Machines& machines,
                                                               bool narrow_sums = false);

}  // namespace flowtrain::gpu
