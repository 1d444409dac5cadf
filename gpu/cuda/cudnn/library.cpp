// The entry point of the cuDNN plugin.

#include <cudnn.h>

#include "gpu/cuda/cudnn/graph.h"
#include "gpu/cuda/handles.h"

namespace flowtrain::gpu::cuda {
namespace {

void check_cudnn(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw std::runtime_error(std::string(call) + " failed: " + cudnnGetErrorString(status));
}

class Cudnn final : public Sdpa {
 public:
  Cudnn(cudaStream_t stream, int capability) : capability_(capability) {
    cudnnHandle_t handle = nullptr;
    check_cudnn(cudnnCreate(&handle), "cudnnCreate");
    handle_.reset(handle);
    check_cudnn(cudnnSetStream(handle, stream), "cudnnSetStream");
  }

  std::unique_ptr<SdpaPlan> plan(const SdpaProblem& problem) override {
    auto graph = std::make_unique<SdpaGraph>(problem, capability_);
    graph->build(handle_.get());
    return graph;
  }

 private:
  int capability_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
};

std::string version() {
  const size_t number = cudnnGetVersion();
  return std::to_string(number / 10000) + "." + std::to_string(number / 100 % 100) + "." + std::to_string(number % 100);
}

std::unique_ptr<Sdpa> open(cudaStream_t stream, int capability) {
  // Before it, the packed backward pass can read a workspace that it never cleared.
  if (cudnnGetVersion() < 91801) throw std::runtime_error("cuDNN is " + version() + ", and flowtrain needs 9.18.1");
  return std::make_unique<Cudnn>(stream, capability);
}

}  // namespace
}  // namespace flowtrain::gpu::cuda

const flowtrain::gpu::cuda::SdpaLibrary flowtrain_sdpa_library{flowtrain::gpu::cuda::version,
                                                               flowtrain::gpu::cuda::open};
