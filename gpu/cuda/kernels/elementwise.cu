// Copies, activations and dropout.

#include <type_traits>

#include "gpu/cuda/kernels/column_sums.cuh"

namespace flowtrain::gpu::cuda {
namespace {

constexpr float gelu_linear = 0.7978845608028654F;  // √(2 / π)
constexpr float gelu_cubic = 0.044715F * gelu_linear;

template <class T>
__device__ inline float gelu_tanh(float x) {
  const float inner = x * (gelu_linear + gelu_cubic * x * x);
  return std::is_same_v<T, Bf16> ? rough_tanh(inner) : tanhf(inner);
}

template <class T>
__device__ inline float gelu(float x) {
  return 0.5F * x * (1 + gelu_tanh<T>(x));
}

template <class T>
__device__ inline float gelu_slope(float x) {
  const float t = gelu_tanh<T>(x);
  return 0.5F * (1 + t + x * (1 - t * t) * (gelu_linear + 3 * gelu_cubic * x * x));
}

__device__ inline float swish_slope(float x) {
  const float open = sigmoid(x);
  return open * (1 + x * (1 - open));
}

/// to = activation(from), where `from` may have a stride of 0.
template <class To, class From>
__global__ void activate_kernel(Tensor to, Tensor from, Activation activation) {
  const auto [row, column] = pack_place(to);
  if (row >= to.rows) return;
  const auto x = From::load(from, row, column);
  Pack y;
  FOR_PACK(i) y[i] = x[i];
  if (activation == Activation::relu) FOR_PACK(i) y[i] = y[i] < 0 ? 0 : y[i];
  if (activation == Activation::gelu) FOR_PACK(i) y[i] = gelu<typename To::Element>(y[i]);
  if (activation == Activation::swish) FOR_PACK(i) y[i] *= sigmoid(y[i]);
  To::store(to, row, column, y);
}

template <class L, class From>
__global__ void rescale_kernel(RescaleArgs args) {
  const auto [i, column] = pack_place(args.to);
  if (i >= args.to.rows || column >= args.to.cols) return;
  const int64_t row = args.rows.data != nullptr ? static_cast<const int32_t*>(args.rows.data)[i] : i;
  const float scale = (args.scales.data != nullptr ? *L::Floats::row(args.scales, row) : 1.0F) * args.factor;
  Pack pack;
  if constexpr (sizeof(From) == 1) {
    const int8_t* from = static_cast<const int8_t*>(args.from.data) + row * args.from.stride + column;
    if constexpr (L::whole) {
      const uint64_t bytes = *reinterpret_cast<const uint64_t*>(from);
      FOR_PACK(j) pack[j] = static_cast<float>(static_cast<int8_t>(bytes >> (8 * j))) * scale;
    } else {
      FOR_PACK(j) pack[j] = L::holds(args.to, column, j) ? static_cast<float>(from[j]) * scale : 0;
    }
  } else {
    const auto from = Layout<From, L::whole>::load(args.from, row, column);
    FOR_PACK(j) pack[j] = from[j] * scale;
  }
  L::store(args.to, i, column, pack);
}

template <class L>
__global__ void swiglu_kernel(SwigluArgs args) {
  const auto [row, column] = pack_place(args.out);
  if (row >= args.out.rows) return;
  const auto gate = L::load(args.gate, row, column);
  const auto up = L::load(args.up, row, column);
  Pack out;
  FOR_PACK(i) out[i] = gate[i] * sigmoid(gate[i]) * up[i];
  L::store(args.out, row, column, out);
}

template <class L>
__global__ void swiglu_backward_kernel(SwigluBackwardArgs args) {
  const auto [row, column] = pack_place(args.d_out);
  if (row >= args.d_out.rows) return;
  const auto gate = L::load(args.forward.gate, row, column);
  const auto up = L::load(args.forward.up, row, column);
  const auto d_out = L::load(args.d_out, row, column);
  Pack d_gate;
  Pack d_up;
  FOR_PACK(i) {
    const float open = sigmoid(gate[i]);
    d_gate[i] = d_out[i] * open * up[i] * (1 + gate[i] * (1 - open));
    d_up[i] = d_out[i] * open * gate[i];
  }
  L::store(args.d_gate, row, column, d_gate);
  L::store(args.d_up, row, column, d_up);
}

/// `copied` has the shape of what is copied.
template <class L>
__global__ void copy_rows_kernel(CopyRowsArgs args, Tensor copied) {
  const auto [i, column] = pack_place(copied);
  if (i >= copied.rows) return;
  const int64_t from = args.from_rows.data != nullptr ? static_cast<const int32_t*>(args.from_rows.data)[i] : i;
  const int64_t to = args.to_rows.data != nullptr ? static_cast<const int32_t*>(args.to_rows.data)[i] : i;
  L::store(args.to, to, column, L::load(args.from, from, column));
}

template <class L>
__global__ void dropout_add_kernel(DropoutAddArgs args) {
  const auto [row, column] = pack_place(args.out);
  if (row >= args.out.rows) return;
  const auto x = L::load(args.x, row, column);
  const auto base = L::load(args.base, row, column);
  Pack sum;
  FOR_PACK(i) sum[i] = x[i];
  drop(args.dropout, row, column, sum);
  FOR_PACK(i) sum[i] += base[i];
  L::store(args.out, row, column, sum);
}

template <class L, Activation Kind>
__global__ void __launch_bounds__(256, 4)
    bias_activation_backward_kernel(BiasActivationBackwardArgs args, ColumnSums sums) {
  using T = typename L::Element;
  constexpr int rows_in_flight = (Kind == Activation::none ? 8 : 4) / sizeof(T);  // 64 bytes for each thread.
  const int64_t column = (static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x) * pack_size;
  const int64_t step = static_cast<int64_t>(gridDim.y) * blockDim.y;
  Pack sum;
  for (int64_t first = blockIdx.y * blockDim.y + threadIdx.y; first < args.d_out.rows; first += rows_in_flight * step) {
    Stored<T> d_out[rows_in_flight] = {};
    Stored<T> saved[rows_in_flight] = {};
#pragma unroll
    for (int r = 0; r < rows_in_flight; ++r) {
      if (first + r * step >= args.d_out.rows) continue;
      d_out[r] = L::load(args.d_out, first + r * step, column);
      if (Kind != Activation::none) saved[r] = L::load(args.saved, first + r * step, column);
    }
#pragma unroll
    for (int r = 0; r < rows_in_flight; ++r) {
      Pack d;
      FOR_PACK(i) {
        d[i] = d_out[r][i];
        if (Kind == Activation::relu) d[i] = saved[r][i] > 0 ? d[i] : 0;
        if (Kind == Activation::gelu) d[i] *= gelu_slope<T>(saved[r][i]);
        if (Kind == Activation::swish) d[i] *= swish_slope(saved[r][i]);
        sum[i] += d[i];
      }
      if (Kind != Activation::none && first + r * step < args.d_out.rows)
        L::store(args.d_out, first + r * step, column, d);
    }
  }
  sums.add_block(0, blockIdx.y, column, sum, shared_memory<float>());
}

}  // namespace

void convert(const Queue& queue, const Tensor& to, const Tensor& from) {
  with_layout({to, from}, [&]<class L>(L) {
    launch(queue, activate_kernel<L, typename L::Floats>, pack_shape(to), to, from, Activation::none);
  });
}

void activate(const Queue& queue, const ActivateArgs& args) {
  with_layout({args.to, args.from}, [&]<class L>(L) {
    launch(queue, activate_kernel<L, L>, pack_shape(args.to), args.to, args.from, args.activation);
  });
}

void rescale(const Queue& queue, const RescaleArgs& args) {
  with_layout({args.to, args.from}, [&]<class L>(L) {
    auto* kernel = rescale_kernel<L, float>;
    if (args.from.type == DType::bf16) kernel = rescale_kernel<L, Bf16>;
    if (args.from.type == DType::i8) kernel = rescale_kernel<L, int8_t>;
    launch(queue, kernel, pack_shape(args.to), args);
  });
}

void repeat_row(const Queue& queue, const Tensor& to, const Tensor& row) {
  const Tensor from{row.data, row.type, to.rows, row.cols, 0};
  with_layout({from, to}, [&]<class L>(L) {
    auto* kernel = to.type == DType::f32 ? activate_kernel<typename L::Floats, L> : activate_kernel<L, L>;
    launch(queue, kernel, pack_shape(to), to, from, Activation::none);
  });
}

void swiglu(const Queue& queue, const SwigluArgs& args) {
  with_layout({args.out, args.gate, args.up},
              [&]<class L>(L) { launch(queue, swiglu_kernel<L>, pack_shape(args.out), args); });
}

void swiglu_backward(const Queue& queue, const SwigluBackwardArgs& args) {
  with_layout({args.d_out, args.forward.gate, args.forward.up, args.d_gate, args.d_up},
              [&]<class L>(L) { launch(queue, swiglu_backward_kernel<L>, pack_shape(args.d_out), args); });
}

void copy_rows(const Queue& queue, const CopyRowsArgs& args) {
  const Tensor copied{.rows = args.count(), .cols = args.to.cols};
  with_layout({args.to, args.from},
              [&]<class L>(L) { launch(queue, copy_rows_kernel<L>, pack_shape(copied), args, copied); });
}

void dropout_add(const Queue& queue, const DropoutAddArgs& args) {
  with_layout({args.out, args.x, args.base},
              [&]<class L>(L) { launch(queue, dropout_add_kernel<L>, pack_shape(args.out), args); });
}

void bias_activation_backward(const Queue& queue, const BiasActivationBackwardArgs& args) {
  Shape shape{.blocks = ceil_div(args.d_out.cols, warp_size * pack_size), .threads = warp_size, .threads_y = 8};
  // No more blocks than run at once: a second wave would leave most of the GPU idle.
  const int64_t resident = std::max<int64_t>(1, 4 * queue.multiprocessors / shape.blocks);
  const ColumnSums sums(queue, {args.d_bias}, std::min(resident, ceil_div(args.d_out.rows, 4 * shape.threads_y)));
  shape.blocks_y = sums.blocks;
  shape.shared_bytes = ColumnSums::shared_bytes(shape);
  with_layout({args.d_out, args.saved}, [&]<class L>(L) {
    auto* kernel = bias_activation_backward_kernel<L, Activation::none>;
    if (args.activation == Activation::relu) kernel = bias_activation_backward_kernel<L, Activation::relu>;
    if (args.activation == Activation::gelu) kernel = bias_activation_backward_kernel<L, Activation::gelu>;
    if (args.activation == Activation::swish) kernel = bias_activation_backward_kernel<L, Activation::swish>;
    launch(queue, kernel, shape, args, sums);
  });
  sums.finish(queue);
}

}  // namespace flowtrain::gpu::cuda
