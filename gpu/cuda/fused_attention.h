#pragma once

// Connects the CUDA back end's attention to the cuDNN plugin.

#include <map>
#include <optional>

#include "gpu/cuda/cudnn/sdpa.h"
#include "gpu/cuda/handles.h"
#include "gpu/cuda/kernels.h"
#include "gpu/cuda/plugin.h"

namespace flowtrain::gpu::cuda {

/// Loads the cuDNN plugin that lies beside this one. Throws, naming what is missing.
const SdpaLibrary& sdpa_library();

/// Attention by cuDNN, for the shapes that it takes. It takes a shape in both directions or in neither, because its
/// statistics lie in an order of its own.
class FusedAttention {
 public:
  /// Declines a shape that needs more than `workspace_limit` bytes.
  FusedAttention(const Queue& queue, const CudaOptions& options, int capability, int64_t workspace_limit);

  /// `forward` and `backward` return false, having queued nothing, when they decline a shape.
  bool forward(const AttentionArgs& args);
  bool backward(const AttentionBackwardArgs& args);

 private:
  struct Plans {
    std::unique_ptr<SdpaPlan> forward;
    std::unique_ptr<SdpaPlan> backward;
    int64_t workspace_bytes = 0;
  };

  bool run(const AttentionArgs& args, SdpaPointers pointers);
  const Plans& plans_for(const SdpaProblem& problem);
  void reserve_workspace(int64_t bytes);
  /// Queues the lengths and offsets into scratch, and points their slots at them.
  void describe_sequences(const AttentionArgs& args, int64_t batch, SdpaPointers& pointers) const;

  Queue queue_;
  CudaOptions options_;
  int64_t workspace_limit_;
  std::unique_ptr<Sdpa> sdpa_;
  std::map<SdpaProblem, Plans> plans_;  // Empty for a declined problem.
  DeviceMemory workspace_;
  int64_t workspace_bytes_ = 0;
  bool has_declined_ = false;
};

}  // namespace flowtrain::gpu::cuda
