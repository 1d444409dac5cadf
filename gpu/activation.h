#pragma once

// Lists the activation functions, which both a model's shape and the kernels name.

#include <array>
#include <cstdint>

namespace flowtrain::gpu {

/// `gelu` is the tanh form, which GPT-2 uses. `swish` is x * sigmoid(x). It and `swiglu`, which halves the columns, are
/// ops apart, and not for matmul.
enum class Activation : std::uint8_t { none, relu, gelu, swiglu, swish };

/// Each activation's name in a job and in a stored spec.
inline constexpr std::array activation_names{"none", "relu", "gelu", "swiglu", "swish"};

}  // namespace flowtrain::gpu
