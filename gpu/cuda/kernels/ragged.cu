// What cuDNN's attention reads from device memory besides its tensors.

#include "gpu/cuda/kernels/launch.cuh"

namespace flowtrain::gpu::cuda {
namespace {

__global__ void describe_ragged_kernel(RaggedArgs args) {
  const int64_t sequence = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (sequence > args.count) return;
  const int64_t real = args.sequences.offsets.cols - 1;
  const auto* rows = static_cast<const int32_t*>(args.sequences.offsets.data);
  const int32_t first = rows[sequence < real ? sequence : real];
  if (sequence < args.count) args.lengths[sequence] = sequence < real ? rows[sequence + 1] - first : 0;
#pragma unroll
  for (const RaggedArgs::Offsets& offsets : args.offsets) {
    if (offsets.elements != nullptr) offsets.elements[sequence] = first * offsets.stride;
  }
}

}  // namespace

void describe_ragged(const Queue& queue, const RaggedArgs& args) {
  constexpr int64_t threads = 128;
  launch(queue, describe_ragged_kernel, {.blocks = ceil_div(args.count + 1, threads), .threads = threads}, args);
}

}  // namespace flowtrain::gpu::cuda
