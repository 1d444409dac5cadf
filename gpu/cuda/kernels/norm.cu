// The residual sum and its layer norm, or its RMS norm where a kernel is not `Centred`. A thread keeps one pack of a
// row in registers, so each tensor is read once.

#include "gpu/cuda/kernels/column_sums.cuh"

namespace flowtrain::gpu::cuda {
namespace {

constexpr int most_threads = widest_norm / pack_size;

/// Whole warps for each row, and enough rows to make a block of up to 256 threads.
Shape row_shape(const Tensor& tensor) {
  if (tensor.cols > widest_norm) {
    throw std::runtime_error("on a GPU, a row may have at most " + std::to_string(widest_norm) + " channels");
  }
  Shape shape{.threads = round_up(ceil_div(tensor.cols, pack_size), warp_size)};
  shape.threads_y = std::max<int64_t>(1, 256 / shape.threads);
  shape.blocks = ceil_div(tensor.rows, shape.threads_y);
  return shape;
}

/// A thread with no row or no columns still joins the barriers, from a column at which it loads and stores nothing.
__device__ inline int64_t column_in(const Tensor& tensor, int64_t row) {
  return row < tensor.rows ? static_cast<int64_t>(threadIdx.x) * pack_size : tensor.cols;
}

template <class L, bool Centred>
__global__ void __launch_bounds__(most_threads) add_norm_kernel(AddNormArgs args) {
  const int64_t row = static_cast<int64_t>(blockIdx.x) * blockDim.y + threadIdx.y;
  const int64_t column = column_in(args.x, row);
  const auto x = L::load(args.x, row, column);
  const auto base = L::load(args.base, row, column);
  Pack pack;
  FOR_PACK(i) pack[i] = x[i];
  drop(args.dropout, row, column, pack);
  FOR_PACK(i) pack[i] += base[i];
  // The backward pass sees the rounded sum, so that is what we normalise.
  const auto sum = Stored<typename L::Element>::of(pack);
  L::store(args.sum, row, column, sum);

  const float share = 1 / static_cast<float>(args.x.cols);
  float mean[1] = {};
  if constexpr (Centred) {
    FOR_PACK(i) mean[0] += sum[i] * share;
    across_row(mean, shared_memory<float>(), Plus());
  }
  float variance[1] = {};
  FOR_PACK(i) {
    pack[i] = column < args.x.cols && L::holds(args.x, column, i) ? sum[i] - mean[0] : 0;
    variance[0] += pack[i] * pack[i];
  }
  across_row(variance, shared_memory<float>() + warp_size, Plus());
  const float inverse_deviation = rsqrtf(variance[0] * share + args.epsilon);

  const auto gain = L::load(args.gain, 0, column);
  const auto bias = L::load(args.bias, 0, column);
  FOR_PACK(i) pack[i] = pack[i] * inverse_deviation * gain[i] + bias[i];
  L::store(args.normed, row, column, pack);
  if (column == 0) static_cast<float2*>(args.statistics.data)[row] = {mean[0], inverse_deviation};
}

template <class L, bool Centred>
__global__ void __launch_bounds__(most_threads) add_norm_backward_kernel(AddNormBackwardArgs args, ColumnSums sums) {
  const AddNormArgs& forward = args.forward;
  const int64_t own_column = static_cast<int64_t>(threadIdx.x) * pack_size;
  const auto gain = L::load(forward.gain, 0, own_column);
  const float share = 1 / static_cast<float>(forward.sum.cols);
  Pack d_gain;
  Pack d_bias;

  int exchange = 0;  // Two take turns, so that a row costs one barrier.
  for (int64_t first = static_cast<int64_t>(blockIdx.x) * blockDim.y; first < forward.sum.rows;
       first += static_cast<int64_t>(gridDim.x) * blockDim.y, exchange ^= 2 * warp_size) {
    const int64_t row = first + threadIdx.y;
    const int64_t column = column_in(forward.sum, row);
    const auto sum = L::load(forward.sum, row, column);
    const auto d_normed = L::load(args.d_normed, row, column);
    const auto d_sum = L::load(args.d_sum, row, column);
    const float2 statistics = row < forward.sum.rows ? static_cast<float2*>(forward.statistics.data)[row] : float2{};
    const auto standard = [&](int i) { return (sum[i] - statistics.x) * statistics.y; };

    float totals[2] = {};
    FOR_PACK(i) {
      d_bias[i] += d_normed[i];
      d_gain[i] += d_normed[i] * standard(i);
      if constexpr (Centred) totals[0] += d_normed[i] * gain[i];
      totals[1] += d_normed[i] * gain[i] * standard(i);
    }
    across_row(totals, shared_memory<float>() + exchange, Plus());

    Pack d;
    FOR_PACK(i)
    d[i] = statistics.y * (d_normed[i] * gain[i] - share * (totals[0] + standard(i) * totals[1])) + d_sum[i];
    Pack d_x = d;
    drop(forward.dropout, row, column, d_x);
    L::store(args.d_x, row, column, d_x);
    L::store(args.d_base, row, column, d);
  }
  sums.add_block(0, blockIdx.x, own_column, d_gain, shared_memory<float>());
  if constexpr (Centred) sums.add_block(1, blockIdx.x, own_column, d_bias, shared_memory<float>());
}

}  // namespace

void add_norm(const Queue& queue, const AddNormArgs& args) {
  Shape shape = row_shape(args.x);
  shape.shared_bytes = sizeof(float) * 2 * warp_size;
  with_layout({args.x, args.base, args.gain, args.bias, args.sum, args.normed}, [&]<class L>(L) {
    launch(queue, args.bias ? add_norm_kernel<L, true> : add_norm_kernel<L, false>, shape, args);
  });
}

void add_norm_backward(const Queue& queue, const AddNormBackwardArgs& args) {
  Shape shape = row_shape(args.forward.sum);
  const int64_t resident = queue.multiprocessors * (most_threads / (shape.threads * shape.threads_y));
  const ColumnSums sums(queue, {args.d_gain, args.d_bias}, std::min(shape.blocks, resident));
  shape.blocks = sums.blocks;
  shape.shared_bytes = std::max(sizeof(float) * 4 * warp_size, ColumnSums::shared_bytes(shape));
  with_layout({args.forward.sum, args.forward.gain, args.d_normed, args.d_sum, args.d_x.tensor, args.d_base.tensor},
              [&]<class L>(L) {
                auto* kernel =
                    args.forward.bias ? add_norm_backward_kernel<L, true> : add_norm_backward_kernel<L, false>;
                launch(queue, kernel, shape, args, sums);
              });
  sums.finish(queue);
}

}  // namespace flowtrain::gpu::cuda
