#pragma once

// Declares the CPU's kernels, which gpu/kernel_args.h defines. All compute in f32.

#include <vector>

#include "gpu/cpu/threads.h"
#include "gpu/kernel_list.h"

namespace flowtrain::gpu::cpu {

template <class T = float>
T* row(const Tensor& tensor, int64_t index = 0) {
  return static_cast<T*>(tensor.data) + index * tensor.stride;
}

/// The start of a row, or null for a tensor that was left out.
inline float* optional_row(const Tensor& tensor, int64_t index) { return tensor ? row(tensor, index) : nullptr; }

/// The rows that a product's kernel computes at once.
constexpr int strip_rows = 6;
/// How many floats of a product's right operand stay in the second-level cache.
int64_t block_floats();

void matmul(Threads& threads, const MatmulArgs& args, DType products);
void pack(Threads& threads, const MatmulArgs& product);
/// Lays out the right operand `b` at `to`, in the panels of columns that `multiply_tile` reads, on one thread.
void pack_panels(const Tensor& b, bool transposed, float* to);
/// Does the work of `rescale` for some rows of `to`, on one thread.
void rescale_rows(const RescaleArgs& args, int64_t first, int64_t last);
/// A product on one thread, with that part's scratch. `a` is not transposed.
void multiply_tile(Threads& threads, int part, const MatmulArgs& tile);
/// A product on one thread that reads `b` where it lies, in any type, so it suits few rows. Only `b` is transposed.
void multiply_few_rows(const MatmulArgs& tile);
/// Rounds the rows of a transposed `b` to i8, and lays them out in `packed_b`, on one thread, with that part's scratch.
void pack_in_int8(Threads& threads, int part, const MatmulArgs& tile);
/// A product on one thread whose `packed_b` is i8, with that part's scratch.
void multiply_tile_in_int8(Threads& threads, int part, const MatmulArgs& tile);
/// A product on one thread, with both operands rounded to bf16 in that part's scratch. `a` may be transposed. It
/// applies neither the bias nor the activation.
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
