#pragma once

// Holds the settings for initializing weights.

#include <cstdint>

namespace flowtrain::gpu {

/// How a new model's matrices are drawn.
struct Init {
  enum class Kind : std::uint8_t { xavier, normal, uniform };
  Kind kind = Kind::xavier;
  double scale = 0;  ///< The deviation for `normal`, the bound for `uniform`.
};

}  // namespace flowtrain::gpu
