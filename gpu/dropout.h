#pragma once

// Defines the dropout mask that all back ends share.

#include <cstdint>

#include "gpu/random.h"

namespace flowtrain::gpu {

/// One use of dropout. The mask is never stored: it is a function of an element's place in the global batch, so the
/// backward pass can repeat it, and cutting the batch differently does not move it. `keeps` defines it for every
/// back end.
struct Dropout {
  float rate = 0;
  Random random;
  int64_t first_row = 0;  ///< The place of the tensor's row 0 in the global batch.

  static constexpr uint32_t spread = 0x9e3779b1;
  static constexpr uint32_t first_mix = 0x85ebca6b;
  static constexpr uint32_t second_mix = 0xc2b2ae35;

  constexpr explicit operator bool() const { return rate > 0; }
  /// What a kept element is multiplied by.
  constexpr float scale() const { return 1 / (1 - rate); }
  /// An element is dropped when its 24 random bits are below this.
  constexpr uint32_t threshold() const { return static_cast<uint32_t>(rate * 0x1p24F); }

  /// `head` tells apart the attention heads that share a row.
  constexpr uint64_t row_key(int64_t row, int64_t head = 0) const {
    return random.bits(first_row + row + (head << 40));
  }

  constexpr bool keeps(uint64_t key, uint32_t column) const {
    uint32_t x = column * spread + static_cast<uint32_t>(key);
    x = (x ^ (x >> 16)) * first_mix;
    x = (x ^ (x >> 13) ^ static_cast<uint32_t>(key >> 32)) * second_mix;
    return (x >> 8) >= threshold();
  }
};

}  // namespace flowtrain::gpu
