// The gradient's norm, and the optimizers' updates.

#include "gpu/cuda/kernels/packs.cuh"

namespace flowtrain::gpu::cuda {
namespace {

constexpr int block_threads = 256;

/// Few enough blocks that each thread takes many packs of a flat buffer.
Shape flat_shape(const Queue& queue, const Tensor& flat) {
  return {.blocks = std::min<int64_t>(ceil_div(flat.cols, block_threads * pack_size), 32 * queue.multiprocessors),
          .threads = block_threads,
          .shared_bytes = sizeof(double) * warp_size};
}

template <class Use>
__device__ inline void for_columns(const Tensor& flat, const Use& use) {
  const int64_t step = static_cast<int64_t>(gridDim.x) * block_threads * pack_size;
  int64_t column = (static_cast<int64_t>(blockIdx.x) * block_threads + threadIdx.x) * pack_size;
  for (; column < flat.cols; column += step) use(column);
}

template <class L>
__global__ void sum_squares(Tensor gradient, double* partial) {
  double sum[1] = {};
  for_columns(gradient, [&](int64_t column) {
    const auto g = L::Floats::load(gradient, 0, column);
    float squares = 0;
    FOR_PACK(i) squares += g[i] * g[i];
    sum[0] += squares;
  });
  across_row(sum, shared_memory<double>(), Plus());
  if (threadIdx.x == 0) partial[blockIdx.x] = sum[0];
}

__global__ void decide_update(GradientNormArgs args, const double* partial, int64_t count) {
  double sum[1] = {};
  for (int64_t i = threadIdx.x; i < count; i += block_threads) sum[0] += partial[i];
  across_row(sum, shared_memory<double>(), Plus());
  if (threadIdx.x > 0) return;
  if (args.squares.data != nullptr) sum[0] = *static_cast<double*>(args.squares.data) += sum[0];
  if (args.status.data == nullptr) return;
  UpdateStatus& status = *static_cast<UpdateStatus*>(args.status.data);
  status.gradient_norm = sqrt(sum[0]);
  status.scale = 0;
  if (!isfinite(status.gradient_norm)) return;
  status.scale = args.clip > 0 ? fmin(1.0, args.clip / (status.gradient_norm + 1e-6)) : 1;
  status.updates += 1;
}

/// Applies UpdateArgs' rule. `direction(g, column)` turns a pack of the gradient into the optimizer's direction.
template <class L, class Direction>
__device__ inline void update(const UpdateArgs& args, const Direction& direction) {
  const float scale = args.scale(*static_cast<const UpdateStatus*>(args.status.data));
  if (scale == 0) return;
  for_columns(args.master, [&](int64_t column) {
    const auto master = L::Floats::load(args.master, 0, column);
    const auto gradient = L::Floats::load(args.gradient, 0, column);
    Pack pack;
    FOR_PACK(i) pack[i] = gradient[i] * scale + args.l2 * master[i];
    direction(pack, column);
    FOR_PACK(i) pack[i] = master[i] * (1 - args.rate * args.decay) - args.rate * pack[i];
    L::Floats::store(args.master, 0, column, pack);
    if (args.weights.data != args.master.data) L::store(args.weights, 0, column, pack);
  });
}

template <class L>
__global__ void sgd_kernel(UpdateArgs args) {
  update<L>(args, [](Pack& /*g*/, int64_t /*column*/) {});
}

/// `Moment` is the element type of the mean and the variance.
template <class L, class Moment>
__global__ void adam_kernel(AdamArgs args) {
  using Moments = Layout<Moment, L::whole>;
  const double updates = static_cast<const UpdateStatus*>(args.update.status.data)->updates;
  float* unbias = shared_memory<float>();
  if (threadIdx.x < 2) {
    unbias[threadIdx.x] = static_cast<float>(1 / (1 - pow(threadIdx.x == 0 ? args.beta1 : args.beta2, updates)));
  }
  __syncthreads();
  const auto new_mean = static_cast<float>(1 - args.beta1);
  const auto new_variance = static_cast<float>(1 - args.beta2);
  update<L>(args.update, [&](Pack& g, int64_t column) {
    const auto old_mean = Moments::load(args.mean, 0, column);
    const auto old_variance = Moments::load(args.variance, 0, column);
    Pack mean;
    Pack variance;
    FOR_PACK(i) {
      mean[i] = old_mean[i] + (g[i] - old_mean[i]) * new_mean;
      variance[i] = old_variance[i] + (g[i] * g[i] - old_variance[i]) * new_variance;
      g[i] = mean[i] * unbias[0] / (sqrtf(variance[i] * unbias[1]) + args.epsilon);
      if constexpr (sizeof(Moment) == 2) {
        // What is left is exact in bf16, so the store's own rounding changes nothing.
        const uint32_t noise = args.noise(updates, column + i);
        mean[i] = __uint_as_float((__float_as_uint(mean[i]) + (noise & 0xffff)) & 0xffff0000);
        variance[i] = __uint_as_float((__float_as_uint(variance[i]) + (noise >> 16)) & 0xffff0000);
      }
    }
    Moments::store(args.mean, 0, column, mean);
    Moments::store(args.variance, 0, column, variance);
  });
}

template <class L>
__global__ void adagrad_kernel(AdagradArgs args) {
  update<L>(args.update, [&](Pack& g, int64_t column) {
    auto sum = L::Floats::load(args.sum, 0, column);
    FOR_PACK(i) {
      sum.values[i] += g[i] * g[i];
      g[i] /= sqrtf(sum[i]) + args.epsilon;
    }
    L::Floats::store(args.sum, 0, column, sum);
  });
}

template <class L>
__global__ void nesterov_kernel(NesterovArgs args) {
  const auto scale = static_cast<float>(static_cast<const UpdateStatus*>(args.status.data)->scale);
  if (scale == 0) return;
  for_columns(args.mean, [&](int64_t column) {
    auto gradient = L::load(args.gradient, 0, column);
    auto mean = L::load(args.mean, 0, column);
    FOR_PACK(i) {
      const float g = gradient[i] * scale;
      mean.values[i] += (g - mean[i]) * (1 - args.momentum);
      gradient.values[i] = g + (mean[i] - g) * args.momentum;
    }
    L::store(args.mean, 0, column, mean);
    L::store(args.gradient, 0, column, gradient);
  });
}

template <class L>
__global__ void scale_and_shift_kernel(ScaleAndShiftArgs args) {
  const auto [row, column] = pack_place(args.to);
  if (row >= args.to.rows || column >= args.to.cols) return;
  const float scale = args.scale(static_cast<const UpdateStatus*>(args.norm.data));
  Pack pack;
  // A band is a multiple of a pack, so no pack lies on both sides of its end.
  if (column < args.held_columns(row)) {
    const auto from = L::Floats::load(args.from, row, column);
    FOR_PACK(i) pack[i] = from[i];
  } else {
    FOR_PACK(i) pack[i] = L::holds(args.to, column, i) ? L::Floats::row(args.from, column + i)[row] : 0;
  }
  FOR_PACK(i) pack[i] = pack[i] * scale + (column + i == row ? args.diagonal : 0);
  L::store(args.to, row, column, pack);
}

template <class L>
__global__ void average_kernel(AverageArgs args) {
  const UpdateStatus& status = *static_cast<const UpdateStatus*>(args.status.data);
  if (status.scale == 0) return;
  const float share = args.share(status.updates);
  for_columns(args.average, [&](int64_t column) {
    const auto master = L::load(args.master, 0, column);
    auto average = L::load(args.average, 0, column);
    FOR_PACK(i) average.values[i] += (master[i] - average[i]) * share;
    L::store(args.average, 0, column, average);
  });
}

}  // namespace

void gradient_norm(const Queue& queue, const GradientNormArgs& args) {
  Shape shape = flat_shape(queue, args.gradient);
  auto* partial = static_cast<double*>(queue.scratch);
  auto* kernel =
      has_whole_packs({args.gradient}) ? sum_squares<Layout<float, true>> : sum_squares<Layout<float, false>>;
  if (shape.blocks > 0) launch(queue, kernel, shape, args.gradient, partial);
  const int64_t count = std::exchange(shape.blocks, 1);
  launch(queue, decide_update, shape, args, partial, count);
}

void adam(const Queue& queue, const AdamArgs& args) {
  with_layout({args.update.weights, args.update.master, args.update.gradient, args.mean, args.variance},
              [&]<class L>(L) {
                auto* kernel = args.mean.type == DType::bf16 ? adam_kernel<L, Bf16> : adam_kernel<L, float>;
                launch(queue, kernel, flat_shape(queue, args.mean), args);
              });
}

void sgd(const Queue& queue, const UpdateArgs& args) {
  with_layout({args.weights, args.master, args.gradient},
              [&]<class L>(L) { launch(queue, sgd_kernel<L>, flat_shape(queue, args.master), args); });
}

void adagrad(const Queue& queue, const AdagradArgs& args) {
  with_layout({args.update.weights, args.update.master, args.update.gradient, args.sum},
              [&]<class L>(L) { launch(queue, adagrad_kernel<L>, flat_shape(queue, args.sum), args); });
}

void nesterov(const Queue& queue, const NesterovArgs& args) {
  with_layout({args.mean, args.gradient}, [&]<class L>(L) {
    launch(queue, nesterov_kernel<typename L::Floats>, flat_shape(queue, args.mean), args);
  });
}

void scale_and_shift(const Queue& queue, const ScaleAndShiftArgs& args) {
  with_layout({args.to, args.from},
              [&]<class L>(L) { launch(queue, scale_and_shift_kernel<L>, pack_shape(args.to), args); });
}

void average(const Queue& queue, const AverageArgs& args) {
  with_layout({args.average, args.master}, [&]<class L>(L) {
    launch(queue, average_kernel<typename L::Floats>, flat_shape(queue, args.average), args);
  });
}

}  // namespace flowtrain::gpu::cuda
