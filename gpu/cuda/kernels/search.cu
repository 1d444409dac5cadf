// The kernels that only a search runs: attention over a cache, the likeliest tokens, random draws and a shortlist's
// logits.

#include <cmath>

#include "gpu/cuda/kernels/packs.cuh"

namespace flowtrain::gpu::cuda {
namespace {

constexpr int attention_warps = 4;
constexpr int lane_channels = 8;
constexpr int widest_head = lane_channels * warp_size;
constexpr float lowest = -3e38F;

/// What a warp has made of its keys.
struct WarpSums {
  float top;                  ///< Their largest score.
  float partition;            ///< The sum of exp(score - top).
  float values[widest_head];  ///< Their values, summed with those weights.
};

/// A block takes one head of one query. Its warps take the keys in turn, and a warp's lanes the channels.
template <class T>
__global__ void __launch_bounds__(attention_warps* warp_size) cached_attention_kernel(CachedAttentionArgs args) {
  using L = Layout<T, false>;
  const int64_t query = blockIdx.x / args.heads;
  const int64_t head = blockIdx.x % args.heads;
  const auto dim = static_cast<int>(args.q.cols / args.heads);
  const int64_t key_column = head / (args.q.cols / args.k.cols) * dim;
  const int32_t* run = static_cast<const int32_t*>(args.keys.runs.data) + 2 * query;
  const auto* listed = static_cast<const int32_t*>(args.keys.listed.data);
  const int lane = threadIdx.x % warp_size;
  const int warp = threadIdx.x / warp_size;
  const auto channel = [&](const T* from, int i) {
    return i * warp_size + lane < dim ? to_float(from[i * warp_size + lane]) : 0.0F;
  };

  const float scale = rsqrtf(static_cast<float>(dim)) * log2_e;
  float q[lane_channels];
#pragma unroll
  for (int i = 0; i < lane_channels; ++i) q[i] = channel(L::row(args.q, query) + head * dim, i) * scale;
  float top = lowest;
  float partition = 0;
  float values[lane_channels] = {};
  for (int64_t key = warp; key < run[1] + args.keys.listed.cols; key += attention_warps) {
    const int64_t slot = key < run[1] ? run[0] + key : listed[query * args.keys.listed.stride + key - run[1]];
    if (slot < 0) break;
    float score = 0;
#pragma unroll
    for (int i = 0; i < lane_channels; ++i) score += q[i] * channel(L::row(args.k, slot) + key_column, i);
    score = across_lanes(score, Plus());
    const float new_top = fmaxf(top, score);
    const float kept = fast_exp2(top - new_top);
    const float weight = fast_exp2(score - new_top);
    top = new_top;
    partition = partition * kept + weight;
#pragma unroll
    for (int i = 0; i < lane_channels; ++i) {
      values[i] = values[i] * kept + weight * channel(L::row(args.v, slot) + key_column, i);
    }
  }

  WarpSums* sums = shared_memory<WarpSums>();
  if (lane == 0) {
    sums[warp].top = top;
    sums[warp].partition = partition;
  }
#pragma unroll
  for (int i = 0; i < lane_channels; ++i) sums[warp].values[i * warp_size + lane] = values[i];
  __syncthreads();
  for (int other = 0; other < attention_warps; ++other) top = fmaxf(top, sums[other].top);
  for (int column = threadIdx.x; column < dim; column += blockDim.x) {
    float total = 0;
    float value = 0;
    for (int other = 0; other < attention_warps; ++other) {
      const float weight = fast_exp2(sums[other].top - top);
      total += weight * sums[other].partition;
      value += weight * sums[other].values[column];
    }
    assign(L::row(args.out, query)[head * dim + column], value / total);
  }
}

/// A number for each token of a row, which is larger for the one that comes first, and is neither 0 nor all ones.
using Rank = unsigned long long;

__device__ inline Rank rank_of(float logit, int token) {
  const uint32_t bits = logit == 0 ? 0 : __float_as_uint(logit);  // The two zeros are equal.
  const uint32_t order = bits >> 31 != 0 ? ~bits : bits | 0x80000000;
  return static_cast<Rank>(order) << 32 | static_cast<uint32_t>(INT32_MAX - token);
}

__device__ inline int token_of(Rank rank) { return INT32_MAX - static_cast<int>(rank & INT32_MAX); }

struct Higher {
  __device__ Rank operator()(Rank a, Rank b) const { return a > b ? a : b; }
};

/// A block takes a row. It reads the row once for each candidate, to find the highest rank below the one before.
__global__ void top_tokens_kernel(TopTokensArgs args) {
  const float* logits = Layout<float, false>::row(args.logits, blockIdx.x);
  const auto size = static_cast<int>(args.logits.cols);
  Candidate* candidates = static_cast<Candidate*>(args.candidates.data) + blockIdx.x * args.count;
  Rank before = ~Rank{0};
  float top = 0;
  float partition[1] = {};
  for (int64_t found = 0; found < args.count; ++found) {
    Rank best[1] = {};
    for (int token = threadIdx.x; token < size; token += blockDim.x) {
      const Rank rank = rank_of(logits[token], token);
      if (rank < before && rank > best[0]) best[0] = rank;
    }
    across_row(best, shared_memory<Rank>(), Higher());
    __syncthreads();
    before = best[0];
    const int chosen = token_of(before);
    if (found == 0) {
      top = logits[chosen];
      for (int token = threadIdx.x; token < size; token += blockDim.x) partition[0] += expf(logits[token] - top);
      across_row(partition, shared_memory<float>(), Plus());
      __syncthreads();
    }
    if (threadIdx.x == 0) candidates[found] = {chosen, logits[chosen] - top - logf(partition[0])};
  }
}

constexpr int draw_threads = 256;

__device__ inline float largest_logit(const float* logits, int size) {
  float top[1] = {lowest};
  for (int token = threadIdx.x; token < size; token += draw_threads) top[0] = fmaxf(top[0], logits[token]);
  across_row(top, shared_memory<float>(), Larger());
  __syncthreads();
  return top[0];
}

/// A block takes a row. Each thread sums the weights of a run of tokens, and the first thread then finds the run that
/// the draw falls in, and the token within that.
__global__ void __launch_bounds__(draw_threads) draw_tokens_kernel(DrawTokensArgs args) {
  float* logits = Layout<float, false>::row(args.logits, blockIdx.x);
  const auto size = static_cast<int>(args.logits.cols);
  const float model_top = largest_logit(logits, size);
  float partition[1] = {};
  for (int token = threadIdx.x; token < size; token += draw_threads) partition[0] += expf(logits[token] - model_top);
  across_row(partition, shared_memory<float>(), Plus());
  for (int64_t i = threadIdx.x; i < args.banned.cols; i += draw_threads)
    logits[static_cast<const int32_t*>(args.banned.data)[i]] = -INFINITY;
  __syncthreads();

  const float top = largest_logit(logits, size);
  const auto weight_of = [&](int token) { return expf((logits[token] - top) / args.temperature); };
  const int run = (size + draw_threads - 1) / draw_threads;
  float* sums = shared_memory<float>();
  float sum = 0;
  for (int token = static_cast<int>(threadIdx.x) * run, end = min(size, token + run); token < end; ++token)
    sum += weight_of(token);
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x > 0) return;
  double left = 0;
  for (int each = 0; each < draw_threads; ++each) left += sums[each];
  left *= static_cast<const float*>(args.uniforms.data)[blockIdx.x];
  // If rounding leaves a crumb, the last run and token with any weight take it.
  int first = 0;
  double within = 0;
  for (int each = 0; each < draw_threads && left >= 0; left -= sums[each++]) {
    if (!(sums[each] > 0)) continue;
    first = each * run;
    within = left;
  }
  int chosen = first;
  for (int token = first; token < min(size, first + run) && within >= 0; within -= weight_of(token++)) {
    if (weight_of(token) > 0) chosen = token;
  }
  static_cast<Candidate*>(args.candidates.data)[blockIdx.x] = {chosen, logits[chosen] - model_top - logf(partition[0])};
}

constexpr int listed_warps = 8;

/// A warp takes one listed token of one row. `Weight` is the table's element type.
template <class T, class Weight>
__global__ void __launch_bounds__(listed_warps* warp_size) listed_logits_kernel(ListedLogitsArgs args) {
  const int64_t index = static_cast<int64_t>(blockIdx.x) * listed_warps + threadIdx.x / warp_size;
  const int64_t row = index / args.out.cols;
  const int64_t place = index % args.out.cols;
  if (row >= args.out.rows) return;
  const int64_t list = static_cast<const int32_t*>(args.list_rows.data)[row];
  const int64_t token = static_cast<const int32_t*>(args.lists.data)[list * args.lists.stride + place];
  float logit = -INFINITY;
  if (token >= 0) {
    const T* x = Layout<T, false>::row(args.x, row);
    const Weight* weights = static_cast<const Weight*>(args.table.data) + token * args.table.stride;
    float sum = 0;
    for (int64_t i = threadIdx.x % warp_size; i < args.x.cols; i += warp_size)
      sum += to_float(x[i]) * to_float(weights[i]);
    logit = across_lanes(sum, Plus());
    if (args.scales.data != nullptr) logit *= *Layout<float, false>::row(args.scales, token);
    if (args.bias.data != nullptr) logit += to_float(Layout<T, false>::row(args.bias, 0)[token]);
  }
  if (threadIdx.x % warp_size == 0) Layout<float, false>::row(args.out, row)[place] = logit;
}

}  // namespace

void draw_tokens(const Queue& queue, const DrawTokensArgs& args) {
  launch(queue, draw_tokens_kernel,
         {.blocks = args.logits.rows, .threads = draw_threads, .shared_bytes = sizeof(float) * draw_threads}, args);
}

void listed_logits(const Queue& queue, const ListedLogitsArgs& args) {
  const bool narrow = args.x.type == DType::bf16;
  auto* kernel = narrow ? listed_logits_kernel<Bf16, Bf16> : listed_logits_kernel<float, float>;
  if (args.table.type == DType::i8)
    kernel = narrow ? listed_logits_kernel<Bf16, int8_t> : listed_logits_kernel<float, int8_t>;
  if (args.table.type == DType::bf16 && !narrow) kernel = listed_logits_kernel<float, Bf16>;
  launch(queue, kernel,
         {.blocks = ceil_div(args.out.rows * args.out.cols, listed_warps), .threads = listed_warps * warp_size}, args);
}

void cached_attention(const Queue& queue, const CachedAttentionArgs& args) {
  if (args.q.cols / args.heads > widest_head) {
    throw std::runtime_error("on a GPU, a head may have at most " + std::to_string(widest_head) + " channels");
  }
  launch(queue, args.q.type == DType::bf16 ? cached_attention_kernel<Bf16> : cached_attention_kernel<float>,
         {.blocks = args.q.rows * args.heads,
          .threads = attention_warps * warp_size,
          .shared_bytes = attention_warps * sizeof(WarpSums)},
         args);
}

void top_tokens(const Queue& queue, const TopTokensArgs& args) {
  const int64_t threads = std::min<int64_t>(round_up(ceil_div(args.logits.cols, 16), warp_size), 512);
  launch(queue, top_tokens_kernel,
         {.blocks = args.logits.rows, .threads = threads, .shared_bytes = sizeof(Rank) * warp_size}, args);
}

}  // namespace flowtrain::gpu::cuda
