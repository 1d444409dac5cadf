#pragma once

// Ops check the shapes of their arguments with this helper.

#include <fmt/core.h>

#include <stdexcept>
#include <string_view>

#include "gpu/tensor.h"

namespace flowtrain::gpu {

/// Throws unless `tensor` is [rows, cols]. `what` names the op and its argument.
inline void expect_shape(std::string_view what, const Tensor& tensor, int64_t rows, int64_t cols) {
  if (tensor.rows == rows && tensor.cols == cols) return;
  throw std::invalid_argument(
      fmt::format("{} should be [{}, {}], but is [{}, {}]", what, rows, cols, tensor.rows, tensor.cols));
}

}  // namespace flowtrain::gpu
