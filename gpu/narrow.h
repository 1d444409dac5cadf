#pragma once

// Converts between f32 and the types of 16 bits, on the host.

#include <bit>
#include <cstdint>

namespace flowtrain::gpu {

inline float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

/// Rounds to the nearest, and to the even one between two. The value must not be a NaN.
inline uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

inline float from_f16(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t rest = (bits & 0x7fffU) << 13;
  if ((bits & 0x7c00) == 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | rest);
  const float magnitude = (bits & 0x7c00) == 0 ? static_cast<float>(bits & 0x3ff) * 0x1p-24F
                                               : std::bit_cast<float>(rest + (uint32_t{127 - 15} << 23));
  return sign != 0 ? -magnitude : magnitude;
}

/// Rounds as `to_bf16` does. A value that is too large becomes an infinity.
inline uint16_t to_f16(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const uint32_t bits = std::bit_cast<uint32_t>(value) & 0x7fffffff;
  if (bits >= std::bit_cast<uint32_t>(65520.0F)) return static_cast<uint16_t>(sign | 0x7c00);
  // Adding a half leaves a subnormal's bits, rounded, at the end of the sum's.
  if (bits < std::bit_cast<uint32_t>(0x1p-14F))
    return static_cast<uint16_t>(sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(bits) + 0.5F) & 0x7ff));
  return static_cast<uint16_t>(sign | (bits - (uint32_t{127 - 15} << 23) + 0xfff + (bits >> 13 & 1)) >> 13);
}

}  // namespace flowtrain::gpu
