#pragma once

// cuDNN's scaled dot-product attention, in plain types. It is a shared library of its own, so that a missing cuDNN
// costs only this.

#include <cuda_runtime_api.h>

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

namespace flowtrain::gpu::cuda {

/// What a graph reads or writes in device memory. The tensors are bf16 unless marked.
enum SdpaSlot : std::uint8_t {
  sdpa_q,
  sdpa_k,
  sdpa_v,
  sdpa_out,
  sdpa_statistics,  // f32: the log of each softmax's denominator.
  sdpa_d_q,         // Each gradient lies as its tensor does.
  sdpa_d_k,
  sdpa_d_v,
  sdpa_d_out,
  sdpa_q_offsets,  // Packed only: i64 [batch + 1], where each sequence starts in that tensor, in elements.
  sdpa_k_offsets,  // Packed only: i64 [batch + 1], where each sequence starts in both k and v, in elements.
  sdpa_out_offsets,
  sdpa_statistics_offsets,
  sdpa_query_lengths,  // Packed only: i32 [batch]
  sdpa_key_lengths,
  sdpa_slots
};
using SdpaPointers = std::array<void*, sdpa_slots>;

/// Sizes or strides, for [batch, heads, sequence, head].
using SdpaAxes = std::array<int64_t, 4>;

/// All that a graph is built from.
struct SdpaProblem {
  SdpaAxes queries{};  ///< When packed, the batch and the sequence are upper bounds.
  SdpaAxes keys{};     ///< Each of their heads serves as many consecutive heads of the queries.
  SdpaAxes q_strides{};
  SdpaAxes k_strides{};  ///< The strides of both k and v.
  SdpaAxes out_strides{};
  SdpaAxes statistics_strides{};
  bool packed = false;
  bool causal = false;  ///< Query i sees keys 0 to i.
  bool backward = false;

  auto operator<=>(const SdpaProblem&) const = default;
};

/// cuDNN has no kernel for a problem, which is no fault.
class SdpaDeclined : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class SdpaPlan {
 public:
  virtual ~SdpaPlan() = default;
  virtual int64_t workspace_bytes() const = 0;
  /// Queues the work. Slots that the problem does not use are null.
  virtual void execute(const SdpaPointers& pointers, void* workspace) = 0;
};

/// cuDNN on one stream of the current device. Its plans must not outlive it.
class Sdpa {
 public:
  virtual ~Sdpa() = default;
  /// Builds a deterministic plan for the problem, which takes up to a second. Throws SdpaDeclined.
  virtual std::unique_ptr<SdpaPlan> plan(const SdpaProblem& problem) = 0;
};

struct SdpaLibrary {
  std::string (*version)();
  std::unique_ptr<Sdpa> (*open)(cudaStream_t stream, int capability);
};

}  // namespace flowtrain::gpu::cuda

extern "C" __attribute__((visibility("default"))) const flowtrain::gpu::cuda::SdpaLibrary flowtrain_sdpa_library;
