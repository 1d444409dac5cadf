#pragma once

// Implements `SdpaPlan` inside the cuDNN plugin.

#include <memory>

#include "gpu/cuda/cudnn/sdpa.h"

struct cudnnContext;

namespace flowtrain::gpu::cuda {

/// A problem as a graph of cuDNN's frontend, whose heavy headers stay inside graph.cpp.
class SdpaGraph final : public SdpaPlan {
 public:
  /// Describes and validates the graph, which needs no GPU. Throws SdpaDeclined.
  SdpaGraph(const SdpaProblem& problem, int capability);
  ~SdpaGraph() override;

  /// Chooses and compiles the kernels. Throws SdpaDeclined.
  void build(cudnnContext* handle);
  int64_t workspace_bytes() const override;
  void execute(const SdpaPointers& pointers, void* workspace) override;

 private:
  class Description;
  std::unique_ptr<Description> description_;
  cudnnContext* handle_ = nullptr;
};

}  // namespace flowtrain::gpu::cuda
