#pragma once

// Computes the table of sinusoidal position encodings.

#include <cmath>
#include <vector>

#include "gpu/tensor.h"

namespace flowtrain::gpu {

/// The position encodings of EmbedArgs, in host memory. Computed in f64, so that every back end has the same.
class Sinusoids {
 public:
  /// f32 [at least `length`, dim], valid until the next call.
  Tensor table(int64_t length, int64_t dim) {
    if (dim != dim_) values_.clear();
    dim_ = dim;
    for (int64_t position = std::ssize(values_) / dim; position < length; ++position) {
      for (int64_t column = 0; column < dim; ++column) {
        const double angle = position * std::pow(10000.0, -static_cast<double>(column - column % 2) / dim);
        values_.push_back(static_cast<float>(column % 2 == 0 ? std::sin(angle) : std::cos(angle)));
      }
    }
    return {values_.data(), DType::f32, std::ssize(values_) / dim, dim, dim};
  }

 private:
  std::vector<float> values_;
  int64_t dim_ = 0;
};

}  // namespace flowtrain::gpu
