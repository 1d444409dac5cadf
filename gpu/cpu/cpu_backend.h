#pragma once

// Makes the CPU back end, and reports what this machine offers it.

#include <memory>

#include "gpu/backend.h"

namespace flowtrain::gpu {

/// Computes in f32 on up to `threads` of oneTBB's threads, the caller's among them.
/// With `products` of bf16, the operands of large matrix products are rounded to it, and all else stays f32.
std::unique_ptr<Backend> make_cpu_backend(int threads, DType products = DType::f32);

/// What this machine lacks for matrix products in bf16, as the end of a sentence. Empty if it lacks nothing.
std::string cpu_lacks_for_bf16();

/// The vector instructions in use, and the versions of the libraries.
std::string cpu_libraries();

}  // namespace flowtrain::gpu
