// What comes between the projections and attention: rotary positions, and heads of keys that queries share.

#include "gpu/cuda/kernels/packs.cuh"

namespace flowtrain::gpu::cuda {
namespace {

constexpr int block_threads = 256;

/// A thread for each of rows * cols places.
Shape element_shape(int64_t rows, int64_t cols) {
  return {.blocks = ceil_div(rows * cols, block_threads), .threads = block_threads};
}

/// This thread's place under `element_shape`. Its row may be past the end.
__device__ inline Place element_place(int64_t cols) {
  const int64_t index = static_cast<int64_t>(blockIdx.x) * block_threads + threadIdx.x;
  return {index / cols, index % cols};
}

/// A thread turns one pair of channels in every head of a row, since they share the angle.
template <class T>
__global__ void rotate_kernel(RotateArgs args) {
  const int64_t half = args.frequencies.cols;
  const auto [row, pair] = element_place(half);
  if (row >= args.x.rows) return;
  const auto position = static_cast<float>(static_cast<const int32_t*>(args.positions.data)[row]);
  const float angle = position * static_cast<const float*>(args.frequencies.data)[pair];
  const float cosine = cosf(angle);
  const float sine = args.reverse ? -sinf(angle) : sinf(angle);
  T* channels = Layout<T, false>::row(args.x, row);
  for (int64_t column = pair; column < args.x.cols; column += 2 * half) {
    const float x = to_float(channels[column]);
    const float y = to_float(channels[column + half]);
    assign(channels[column], x * cosine - y * sine);
    assign(channels[column + half], y * cosine + x * sine);
  }
}

/// A thread takes one element of `few`, and those of `many` that it stands for.
template <class T, bool Sum>
__global__ void head_group_kernel(HeadGroupArgs args, int64_t group) {
  const auto [row, column] = element_place(args.few.cols);
  if (row >= args.few.rows) return;
  T& few = Layout<T, false>::row(args.few, row)[column];
  const int64_t channel = column % args.head_dim;
  T* many = Layout<T, false>::row(args.many, row) + (column - channel) * group + channel;
  if constexpr (Sum) {
    float sum = 0;
    for (int64_t i = 0; i < group; ++i) sum += to_float(many[i * args.head_dim]);
    assign(few, sum);
  } else {
    const T value = few;
    for (int64_t i = 0; i < group; ++i) many[i * args.head_dim] = value;
  }
}

template <bool Sum>
void launch_head_groups(const Queue& queue, const HeadGroupArgs& args) {
  launch(queue, args.few.type == DType::bf16 ? head_group_kernel<Bf16, Sum> : head_group_kernel<float, Sum>,
         element_shape(args.few.rows, args.few.cols), args, args.many.cols / args.few.cols);
}

}  // namespace

void rotate(const Queue& queue, const RotateArgs& args) {
  launch(queue, args.x.type == DType::bf16 ? rotate_kernel<Bf16> : rotate_kernel<float>,
         element_shape(args.x.rows, args.frequencies.cols), args);
}

void repeat_heads(const Queue& queue, const HeadGroupArgs& args) { launch_head_groups<false>(queue, args); }

void sum_heads(const Queue& queue, const HeadGroupArgs& args) { launch_head_groups<true>(queue, args); }

}  // namespace flowtrain::gpu::cuda
