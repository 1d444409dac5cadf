#pragma once

// Computes the table of sinusoidal position encodings.

#include <cmath>
#include <vector>

#include "gpu/sinusoid_kind.h"
#include "gpu/tensor.h"

namespace flowtrain::gpu {

/// The position encodings of EmbedArgs, in host memory. Computed in f64, so that every back end has the same.
class Sinusoids {
 public:
  /// f32 [at least `length`, dim], valid until the next call.
  Tensor table(int64_t length, int64_t dim, SinusoidKind kind = SinusoidKind::interleaved) {
    if (dim != dim_ || kind != kind_) values_.clear();
    dim_ = dim;
    kind_ = kind;
    const bool interleaved = kind == SinusoidKind::interleaved;
    const int64_t span = interleaved || kind == SinusoidKind::split ? dim : dim - 2;
    for (int64_t position = std::ssize(values_) / dim; position < length; ++position) {
      const int64_t counted = position + (kind == SinusoidKind::fairseq ? 2 : 0);
      for (int64_t column = 0; column < dim; ++column) {
        const int64_t pair = interleaved ? column / 2 : column % (dim / 2);
        const double angle = counted * std::pow(10000.0, -static_cast<double>(2 * pair) / span);
        const bool sine = interleaved ? column % 2 == 0 : column < dim / 2;
        values_.push_back(static_cast<float>(sine ? std::sin(angle) : std::cos(angle)));
      }
    }
    return {values_.data(), DType::f32, std::ssize(values_) / dim, dim, dim};
  }

 private:
  std::vector<float> values_;
  int64_t dim_ = 2;
  SinusoidKind kind_ = SinusoidKind::interleaved;
};

}  // namespace flowtrain::gpu
