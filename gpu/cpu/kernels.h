#pragma once

// The CPU's kernels, as gpu/kernel_args.h defines them. All compute in f32.

#include <vector>

#include "gpu/cpu/threads.h"
#include "gpu/kernel_list.h"

namespace flowtrain::gpu::cpu {

template <class T = float>
T* row(const Tensor& tensor, int64_t index = 0) {
  return static_cast<T*>(tensor.data) + index * tensor.stride;
}

/// Null for a tensor that was left out.
inline float* optional_row(const Tensor& tensor, int64_t index) { return tensor ? row(tensor, index) : nullptr; }

void matmul(Threads& threads, const MatmulArgs& args, DType products);
void pack(Threads& threads, const Tensor& packed, const Tensor& b, bool transposed);
/// The same on one thread.
void pack_panels(const Tensor& b, bool transposed, float* to);
/// A product on one thread, with that part's scratch. `a` is not transposed.
void multiply_tile(Threads& threads, int part, const MatmulArgs& tile);
/// The same in bf16, for any `a`, without the bias and the activation.
void multiply_tile_in_bf16(Threads& threads, int part, const MatmulArgs& tile);
/// Applies matmul's bias and activation to a tile whose product is in `preactivation`, or else in `out`.
void finish_tile(const MatmulArgs& tile);
/// `args.position_table` must be given.
void embed(Threads& threads, const EmbedArgs& args);
void attention(Threads& threads, const AttentionArgs& args);
void attention_backward(Threads& threads, const AttentionBackwardArgs& args);

#define FLOWTRAIN_DECLARE(name, Args, ...) void name(Threads& threads, const Args& args);
FLOWTRAIN_KERNELS(FLOWTRAIN_DECLARE)
#undef FLOWTRAIN_DECLARE

}  // namespace flowtrain::gpu::cpu
