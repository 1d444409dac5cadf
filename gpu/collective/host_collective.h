#pragma once

// Declares the collective that works with any back end, because it sums in host memory.

#include "gpu/backend.h"
#include "gpu/collective/collective.h"
#include "gpu/collective/machines.h"

namespace flowtrain::gpu {

/// A collective for each of this process's devices. They sum in host memory, in the order of the devices, and then over
/// the machines. What they are given must outlive them.
std::vector<std::unique_ptr<Collective>> make_host_collectives(std::span<Backend* const> backends, Machines& machines);

}  // namespace flowtrain::gpu
