#pragma once

// These rules size a pass on each kind of device. The back ends follow them, and so does a plan for a device that is
// not here.

#include <algorithm>

#include "gpu/tensor.h"

namespace flowtrain::gpu {

struct CpuSizes {
  /// Rows a power of two apart fall into a few cache sets, which halves the rate of a transposed product.
  static constexpr int64_t row_stride(int64_t cols) { return cols % 64 == 0 ? cols + 16 : cols; }
  /// Each chunk reads the output weights and their gradient again, so even a huge vocabulary gets many rows.
  static constexpr int64_t logit_rows(int64_t vocabulary) { return std::max<int64_t>(256, (4 << 20) / vocabulary); }
  /// What activations may take of a machine's memory, beside the bytes that are already held.
  static constexpr int64_t activation_budget(int64_t memory, int64_t held) {
    return std::clamp<int64_t>((memory - held) / 4 * 3, 0, memory / 4);
  }
};

/// Each rule goes by the GPU's whole memory, and not by what is free: chunks decide the rounding, which a resume must
/// repeat.
struct GpuSizes {
  static constexpr int64_t most_logit_rows = 1 << 16;
  /// The room in which a product widens a part of a frozen matrix.
  static constexpr int64_t widening_bytes = 64 << 20;

  static constexpr int64_t row_stride(int64_t cols) { return round_up(cols, 8); }
  static constexpr int64_t logit_columns(int64_t vocabulary) { return round_up(vocabulary, padded_rows); }
  static constexpr int64_t logit_rows(int64_t vocabulary, int64_t memory, DType type) {
    const int64_t logits = std::min<int64_t>(memory / 16 / size_of(type), INT32_MAX);
    return std::clamp<int64_t>(logits / logit_columns(vocabulary), 256, most_logit_rows);
  }
  /// The libraries load kernels as new shapes come, and the driver rounds each allocation up.
  static constexpr int64_t reserve(int64_t memory) { return std::max<int64_t>(memory / 32, 512 << 20); }
  /// cuDNN's deterministic attention keeps the gradient of every score of a batch.
  static constexpr int64_t cudnn_share(int64_t memory) { return memory / 8; }
};

}  // namespace flowtrain::gpu
