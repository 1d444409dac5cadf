#pragma once

// Lists the forms of sinusoidal positions, which both a model's shape and the kernels name.

#include <array>
#include <cstdint>

namespace flowtrain::gpu {

/// Each has a sine and a cosine of the position at dim / 2 frequencies.
enum class SinusoidKind : std::uint8_t {
  interleaved,  ///< Frequency i is 10000^(-i / (dim / 2)). Its sine is column 2i, and its cosine column 2i + 1.
  split,        ///< Those frequencies, with all the sines before the cosines, as in `transformers`' Marian.
  marian,       ///< As `split`, but frequency i is 10000^(-i / (dim / 2 - 1)).
  fairseq,      ///< As `marian`, with positions counted from 2.
};

/// Each kind's name in a job and in a stored spec.
inline constexpr std::array sinusoid_names{"interleaved", "split", "marian", "fairseq"};

}  // namespace flowtrain::gpu
