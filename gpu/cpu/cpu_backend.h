#pragma once

#include <memory>

#include "gpu/backend.h"

namespace flowtrain::gpu {

/// Computes in f32 on up to `threads` of oneTBB's threads, the caller's among them.
std::unique_ptr<Backend> make_cpu_backend(int threads);

/// The vector instructions in use, and the versions of the libraries.
std::string cpu_libraries();

}  // namespace flowtrain::gpu
