#pragma once

// Lists the activation functions, which both a model's shape and the kernels name.

#include <cstdint>

namespace flowtrain::gpu {

/// `gelu` is the tanh form, which GPT-2 uses. `swiglu` halves the columns, so it is an op apart, and not for matmul.
enum class Activation : std::uint8_t { none, relu, gelu, swiglu };

}  // namespace flowtrain::gpu
