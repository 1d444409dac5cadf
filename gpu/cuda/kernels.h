#pragma once

// Declares our own CUDA kernels. Each function queues its work and returns. gpu/kernel_args.h says what they compute.

#include <cuda_runtime_api.h>

#include "gpu/device_sizes.h"
#include "gpu/kernel_list.h"

namespace flowtrain::gpu::cuda {

/// Where kernels run.
struct Queue {
  static constexpr int64_t scratch_bytes = 32 << 20;

  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  void* scratch = nullptr;  ///< For partial sums. Its content does not outlast a call.
};

/// The widest row that add_norm takes.
constexpr int64_t widest_norm = 8192;
/// The most rows that xent takes at once.
constexpr int64_t most_logit_rows = GpuSizes::most_logit_rows;

void convert(const Queue& queue, const Tensor& to, const Tensor& from);
/// Copies `row` into every row of `to`, which has its type or f32.
void repeat_row(const Queue& queue, const Tensor& to, const Tensor& row);

void embed(const Queue& queue, const EmbedArgs& args);
void attention(const Queue& queue, const AttentionArgs& args);
void attention_backward(const Queue& queue, const AttentionBackwardArgs& args);

#define FLOWTRAIN_DECLARE(name, Args, ...) void name(const Queue& queue, const Args& args);
FLOWTRAIN_KERNELS(FLOWTRAIN_DECLARE)
#undef FLOWTRAIN_DECLARE

/// Writes sequences as cuDNN reads them, with empty ones added up to `count`.
struct RaggedArgs {
  Sequences sequences;
  int64_t count = 0;
  int32_t* lengths = nullptr;  ///< [count]
  struct Offsets {
    int64_t* elements = nullptr;  ///< [count + 1], optional: each sequence's first row times `stride`.
    int64_t stride = 0;
  } offsets[3];
};
void describe_ragged(const Queue& queue, const RaggedArgs& args);

}  // namespace flowtrain::gpu::cuda
