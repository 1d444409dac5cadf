// The weights of the one head of attention that aligns, and the loss that guides them. A block takes one sequence.

#include <cmath>

#include "gpu/cuda/kernels/packs.cuh"

namespace flowtrain::gpu::cuda {
namespace {

constexpr int align_threads = 256;

using WeightRows = Layout<float, false>;

/// The rows of this block's sequence.
struct Pairing {
  __device__ explicit Pairing(const AlignArgs& args) {
    const int32_t* query_offsets = static_cast<const int32_t*>(args.queries.offsets.data) + blockIdx.x;
    const int32_t* key_offsets = static_cast<const int32_t*>(args.keys.offsets.data) + blockIdx.x;
    first_query = query_offsets[0];
    queries = query_offsets[1] - first_query;
    first_key = key_offsets[0];
    keys = key_offsets[1] - first_key;
  }

  int64_t first_query;
  int64_t queries;
  int64_t first_key;
  int64_t keys;
};

template <class T>
__global__ void __launch_bounds__(align_threads) align_kernel(AlignArgs args) {
  using L = Layout<T, false>;
  const Pairing at(args);
  const float scale = rsqrtf(static_cast<float>(args.q.cols));
  for (int64_t pair = threadIdx.x; pair < at.queries * at.keys; pair += align_threads) {
    const T* q = L::row(args.q, at.first_query + pair / at.keys);
    const T* k = L::row(args.k, at.first_key + pair % at.keys);
    float sum = 0;
    for (int64_t column = 0; column < args.q.cols; ++column) sum += to_float(q[column]) * to_float(k[column]);
    WeightRows::row(args.weights, at.first_query + pair / at.keys)[pair % at.keys] = sum * scale;
  }
  __syncthreads();
  for (int64_t query = threadIdx.x; query < at.queries; query += align_threads) {
    float* weights = WeightRows::row(args.weights, at.first_query + query);
    float top = weights[0];
    for (int64_t key = 1; key < at.keys; ++key) top = fmaxf(top, weights[key]);
    float total = 0;
    for (int64_t key = 0; key < at.keys; ++key) total += expf(weights[key] - top);
    for (int64_t key = 0; key < args.weights.cols; ++key)
      weights[key] = key < at.keys ? expf(weights[key] - top) / total : 0;
  }
}

/// Turns a query's weights into the gradients of its products with the keys, and returns its loss. A score's gradient
/// is its weight times the sum of all links' pulls, less the pull of its own link.
__device__ inline float guide_row(const AlignBackwardArgs& args, int64_t query, int64_t keys) {
  const int32_t* offsets = static_cast<const int32_t*>(args.link_offsets.data) + query;
  const int32_t* links = static_cast<const int32_t*>(args.links.data) + offsets[0];
  const int count = offsets[1] - offsets[0];
  const float share = count > 0 ? args.weight / static_cast<float>(count) : 0;
  float* weights = WeightRows::row(args.forward.weights, query);
  float loss = 0;
  float pulls = 0;
  for (int link = 0; link < count; ++link) {
    const float weight = weights[links[link]];
    loss -= share * logf(weight + AlignBackwardArgs::epsilon);
    pulls += share * weight / (weight + AlignBackwardArgs::epsilon);
  }
  const float scale = args.gradient_scale * rsqrtf(static_cast<float>(args.forward.q.cols));
  for (int64_t key = 0; key < keys; ++key) {
    bool linked = false;
    for (int link = 0; link < count; ++link) linked = linked || links[link] == key;
    const float weight = weights[key];
    weights[key] = (weight * pulls - (linked ? share * weight / (weight + AlignBackwardArgs::epsilon) : 0)) * scale;
  }
  return loss;
}

template <class T>
__global__ void __launch_bounds__(align_threads) align_backward_kernel(AlignBackwardArgs args) {
  using L = Layout<T, false>;
  const AlignArgs& forward = args.forward;
  const Pairing at(forward);
  for (int64_t query = at.first_query + threadIdx.x; query < at.first_query + at.queries; query += align_threads)
    WeightRows::row(args.row_losses, 0)[query] = guide_row(args, query, at.keys);
  __syncthreads();
  const int64_t dim = forward.q.cols;
  for (int64_t place = threadIdx.x; place < at.queries * dim; place += align_threads) {
    const int64_t query = at.first_query + place / dim;
    const int64_t column = place % dim;
    float sum = to_float(L::row(args.d_q, query)[column]);
    for (int64_t key = 0; key < at.keys; ++key)
      sum += WeightRows::row(forward.weights, query)[key] * to_float(L::row(forward.k, at.first_key + key)[column]);
    assign(L::row(args.d_q, query)[column], sum);
  }
  for (int64_t place = threadIdx.x; place < at.keys * dim; place += align_threads) {
    const int64_t key = place / dim;
    const int64_t column = place % dim;
    float sum = to_float(L::row(args.d_k, at.first_key + key)[column]);
    for (int64_t query = at.first_query; query < at.first_query + at.queries; ++query)
      sum += WeightRows::row(forward.weights, query)[key] * to_float(L::row(forward.q, query)[column]);
    assign(L::row(args.d_k, at.first_key + key)[column], sum);
  }
}

/// One block adds the rows' losses to the totals, in a fixed order.
__global__ void __launch_bounds__(align_threads) add_row_losses_kernel(Tensor losses, LossTotals* totals) {
  double sum[1] = {};
  for (int64_t row = threadIdx.x; row < losses.cols; row += align_threads) sum[0] += WeightRows::row(losses, 0)[row];
  across_row(sum, shared_memory<double>(), Plus());
  if (threadIdx.x == 0) totals->loss += sum[0];
}

}  // namespace

void align(const Queue& queue, const AlignArgs& args) {
  launch(queue, args.q.type == DType::bf16 ? align_kernel<Bf16> : align_kernel<float>,
         {.blocks = args.queries.count(), .threads = align_threads}, args);
}

void align_backward(const Queue& queue, const AlignBackwardArgs& args) {
  launch(queue, args.d_q.type == DType::bf16 ? align_backward_kernel<Bf16> : align_backward_kernel<float>,
         {.blocks = args.forward.queries.count(), .threads = align_threads}, args);
  launch(queue, add_row_losses_kernel, {.threads = align_threads, .shared_bytes = sizeof(double) * warp_size},
         args.row_losses, static_cast<LossTotals*>(args.totals.data));
}

}  // namespace flowtrain::gpu::cuda
