// Attention over packed sequences, in tiles, with the running softmax of FlashAttention (Dao et al., 2022). A block
// takes one tile of one head of one sequence. Going backward, it makes the gradient of its tile of queries and then
// that of its tile of keys, so no two blocks add to one row. A sequence that fits one tile is read only once.
// Where heads of queries share a head of keys, the block of the group's first head makes the keys' gradient for all.

#include "gpu/cuda/kernels/tiles.cuh"

namespace flowtrain::gpu::cuda {
namespace {

/// For each multiprocessor: 16 warps, to hide one block's loads behind another's products. Wide heads need the
/// registers more.
template <int Rows, int Dim>
constexpr int least_blocks = Dim <= 64 ? 256 / Rows : 1;

struct Grid {
  int tiles;     ///< For each head of each sequence.
  bool aligned;  ///< As in HeadRows.
};

/// What one block works on.
template <class T, int Rows>
struct Task {
  __device__ Task(const AttentionArgs& attention, const Grid& grid) : args(attention), aligned(grid.aligned) {
    const auto heads = static_cast<unsigned>(args.heads);
    const unsigned sequence = blockIdx.x / grid.tiles / heads;
    head = static_cast<int>(blockIdx.x / grid.tiles % heads);
    first = static_cast<int>(grid.tiles - 1 - blockIdx.x % grid.tiles) * Rows;  // The longest causal tiles first.
    dim = static_cast<int>(static_cast<unsigned>(args.q.cols) / heads);
    group = static_cast<int>(static_cast<unsigned>(args.q.cols) / static_cast<unsigned>(args.k.cols));
    key_head = head / group;
    scale = rsqrtf(static_cast<float>(dim));
    const int32_t* query_offsets = static_cast<const int32_t*>(args.queries.offsets.data) + sequence;
    const int32_t* key_offsets = static_cast<const int32_t*>(args.keys.offsets.data) + sequence;
    first_query = query_offsets[0];
    queries = query_offsets[1] - first_query;
    first_key = key_offsets[0];
    keys = key_offsets[1] - first_key;
  }

  __device__ HeadRows<T> query_rows(const Tensor& tensor) const {
    return {Layout<T, false>::row(tensor, first_query) + head * dim, tensor.stride, queries, dim, aligned};
  }
  __device__ HeadRows<T> key_rows(const Tensor& tensor) const {
    return {Layout<T, false>::row(tensor, first_key) + key_head * dim, tensor.stride, keys, dim, aligned};
  }
  /// How many keys a query sees.
  __device__ int visible(int query) const { return args.causal ? min(keys, query + 1 + keys - queries) : keys; }
  __device__ float& log_sum_exp(int query) const {
    return static_cast<float*>(args.log_sum_exp.data)[(first_query + query) * args.heads + head];
  }
  __device__ uint64_t dropout_key(int query) const {
    return args.dropout ? args.dropout.row_key(first_query + query, head) : 0;
  }

  const AttentionArgs& args;
  bool aligned;
  int head, group, key_head, first, dim, first_query, queries, first_key, keys;
  float scale;
};

template <class T, int Rows, int Dim>
struct ForwardTiles {
  Tile<T, Rows, Dim> q, k, v;
};

template <class T, int Rows, int Dim>
__global__ void __launch_bounds__(2 * Rows, least_blocks<Rows, Dim>)
    attention_kernel(const __grid_constant__ AttentionArgs args, Grid grid) {
  const Task<T, Rows> task(args, grid);
  if (task.first >= task.queries) return;
  auto& tiles = *shared_memory<ForwardTiles<T, Rows, Dim>>();
  tiles.q.load(task.query_rows(args.q), task.first);

  const int query[2] = {task.first + fragment_row(0), task.first + fragment_row(1)};
  const uint64_t key_of[2] = {task.dropout_key(query[0]), task.dropout_key(query[1])};
  const bool has_rows = task.first + warp_row() < task.queries;
  const float to_log2 = task.scale * log2_e;
  float top[2] = {-INFINITY, -INFINITY};  // Times `to_log2`.
  float partition[2] = {};                // This lane's share.
  Fragment<Dim> out;

  for (int first_key = 0; first_key < task.visible(task.first + Rows - 1); first_key += Rows) {
    if (first_key > 0) __syncthreads();
    tiles.k.load(task.key_rows(args.k), first_key);
    tiles.v.load(task.key_rows(args.v), first_key);
    await_copies();
    __syncthreads();
    if (!has_rows) continue;

    Fragment<Rows> scores = multiply_transposed<Rows>(tiles.q, tiles.k, 0);
    const int visible[2] = {task.visible(query[0]) - first_key, task.visible(query[1]) - first_key};
    float highest[2] = {top[0], top[1]};
    scores.for_each([&](float& score, int half, int key) {
      score = key < visible[half] ? score * to_log2 : -INFINITY;
      highest[half] = fmaxf(highest[half], score);
    });
    float shrink[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      highest[half] = across_lanes<4>(highest[half], Larger());
      shrink[half] = fast_exp2(top[half] - highest[half]);
      top[half] = highest[half];
      partition[half] *= shrink[half];
    }
    out.for_each([&](float& x, int half, int /*column*/) { x *= shrink[half]; });
    scores.for_each([&](float& score, int half, int /*key*/) {
      score = fast_exp2(score - top[half]);
      partition[half] += score;
    });
    if (args.dropout) {
      scores.for_each([&](float& weight, int half, int key) {
        if (!args.dropout.keeps(key_of[half], first_key + key)) weight = 0;
      });
    }
    multiply_add(out, scores, tiles.v, 0);
  }
  if (!has_rows) return;

  float factor[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    partition[half] = across_lanes<4>(partition[half], Plus());
    factor[half] = args.dropout.scale() / partition[half];
    if (lane() % 4 == 0 && query[half] < task.queries) {
      task.log_sum_exp(query[half]) = (top[half] + log2f(partition[half])) / log2_e;
    }
  }
  out.for_each([&](float& x, int half, int /*column*/) { x *= factor[half]; });
  tiles.q.store(out, task.query_rows(args.out), task.first);
}

/// What the backward pass needs of each query in a tile.
struct alignas(16) QueryTerms {
  float log2_partition;  ///< Infinite past the sequence's end, so that the weights there are 0.
  float delta;           ///< d_out · out
  uint64_t dropout_key;
};

template <class T, int Rows, int Dim>
struct BackwardTiles {
  Tile<T, Rows, Dim> q, d_out, k, v;
  Tile<T, Rows, Dim> out;  // Only `delta` needs it, so results leave through it too.
  QueryTerms terms[Rows];
};

template <class T, int Rows, int Dim>
class Backward {
 public:
  __device__ Backward(const AttentionBackwardArgs& args, const Grid& grid)
      : args_(args), task_(args.forward, grid), tiles_(*shared_memory<BackwardTiles<T, Rows, Dim>>()) {}

  __device__ void make_query_gradient() {
    if (task_.first >= task_.queries) return;
    const bool has_rows = task_.first + warp_row() < task_.queries;
    Fragment<Dim> d_q;
    for (int first_key = 0; first_key < task_.visible(task_.first + Rows - 1); first_key += Rows) {
      hold(task_.first, first_key);
      if (!has_rows) continue;
      const int seen = min(Rows, task_.visible(task_.first + warp_row() + warp_rows - 1) - first_key);
#pragma unroll 1
      for (int key = 0; key < seen; key += strip) {
        auto weights = multiply_transposed<strip>(tiles_.q, tiles_.k, key);
        auto d_scores = multiply_transposed<strip>(tiles_.d_out, tiles_.v, key);
        differentiate(weights, d_scores, [&](int half, int column) { return int2{fragment_row(half), key + column}; });
        multiply_add(d_q, d_scores, tiles_.k, key);
      }
    }
    if (has_rows) tiles_.out.store(d_q, task_.query_rows(args_.d_q), task_.first);
  }

  __device__ void make_key_gradients() {
    if (task_.first >= task_.keys || task_.head != task_.key_head * task_.group) return;
    const bool has_rows = task_.first + warp_row() < task_.keys;
    Fragment<Dim> d_k;
    Fragment<Dim> d_v;
    for (int member = 0; member < task_.group; ++member) {
      if (member > 0) {
        ++task_.head;
        first_query_ = -1;  // The queries that are held are another head's.
      }
      add_key_gradients(d_k, d_v, has_rows);
    }
    if (!has_rows) return;
    tiles_.out.store(d_k, task_.key_rows(args_.d_k), task_.first);
    tiles_.out.store(d_v, task_.key_rows(args_.d_v), task_.first);
  }

 private:
  /// Scores are made this many columns at a time, which saves registers and skips what a mask hides.
  static constexpr int strip = 16;

  /// Adds the terms of one head of queries.
  __device__ void add_key_gradients(Fragment<Dim>& d_k, Fragment<Dim>& d_v, bool has_rows) {
    for (int first_query = 0; first_query < task_.queries; first_query += Rows) {
      if (task_.visible(first_query + Rows - 1) <= task_.first) continue;
      hold(first_query, task_.first);
      if (!has_rows) continue;
      const int queries = min(Rows, task_.queries - first_query);
#pragma unroll 1
      for (int query = 0; query < queries; query += strip) {
        if (task_.visible(first_query + query + strip - 1) <= task_.first + warp_row()) continue;
        auto weights = multiply_transposed<strip>(tiles_.k, tiles_.q, query);
        auto d_scores = multiply_transposed<strip>(tiles_.v, tiles_.d_out, query);
        differentiate(weights, d_scores,
                      [&](int half, int column) { return int2{query + column, fragment_row(half)}; });
        multiply_add(d_v, weights, tiles_.d_out, query);
        multiply_add(d_k, d_scores, tiles_.q, query);
      }
    }
  }

  /// Brings these tiles of queries and keys into shared memory, unless they are there. The whole block calls it.
  __device__ void hold(int first_query, int first_key) {
    const bool new_queries = first_query != first_query_;
    if (!new_queries && first_key == first_key_) return;
    if (first_key_ >= 0) __syncthreads();
    const AttentionArgs& forward = args_.forward;
    if (first_key != first_key_) {
      tiles_.k.load(task_.key_rows(forward.k), first_key);
      tiles_.v.load(task_.key_rows(forward.v), first_key);
    }
    const int row = threadIdx.x / 2;  // Two threads work out each query's terms.
    float log_sum_exp = INFINITY;
    if (new_queries) {
      tiles_.q.load(task_.query_rows(forward.q), first_query);
      tiles_.d_out.load(task_.query_rows(args_.d_out), first_query);
      tiles_.out.load(task_.query_rows(forward.out), first_query);
      if (first_query + row < task_.queries) log_sum_exp = task_.log_sum_exp(first_query + row);
    }
    first_query_ = first_query;
    first_key_ = first_key;
    await_copies();
    __syncthreads();
    if (!new_queries) return;

    float delta = 0;
#pragma unroll 4
    for (int column = threadIdx.x % 2 * (Dim / 2), end = column + Dim / 2; column < end; column += pack_size) {
      const auto out = *reinterpret_cast<const Stored<T>*>(&tiles_.out.values[row][column]);
      const auto d_out = *reinterpret_cast<const Stored<T>*>(&tiles_.d_out.values[row][column]);
      FOR_PACK(i) delta += out[i] * d_out[i];
    }
    delta = across_lanes<2>(delta, Plus());
    if (threadIdx.x % 2 == 0) tiles_.terms[row] = {log_sum_exp * log2_e, delta, task_.dropout_key(first_query + row)};
    __syncthreads();
  }

  /// Turns q · k into the weights after dropout, and d_out · v into the gradient of q · k.
  /// `place(half, column)` gives an element's query as x and its key as y, within the held tiles.
  template <class Locate>
  __device__ void differentiate(Fragment<strip>& weights, Fragment<strip>& d_scores, const Locate& place) const {
    const Dropout& dropout = args_.forward.dropout;
    const float to_log2 = task_.scale * log2_e;
    weights.for_each([&](float& weight, int half, int column) {
      const int2 at = place(half, column);
      const float exponent = weight * to_log2 - tiles_.terms[at.x].log2_partition;
      weight = first_key_ + at.y < task_.visible(first_query_ + at.x) ? fast_exp2(exponent) : 0;
    });
    if (!dropout) {
      weights.zip(d_scores, [&](float& weight, float& d, int half, int column) {
        d = weight * task_.scale * (d - tiles_.terms[place(half, column).x].delta);
      });
      return;
    }
    const float kept_scale = dropout.scale();
    weights.zip(d_scores, [&](float& weight, float& d, int half, int column) {
      const int2 at = place(half, column);
      const float mask = dropout.keeps(tiles_.terms[at.x].dropout_key, first_key_ + at.y) ? kept_scale : 0;
      d = weight * task_.scale * (d * mask - tiles_.terms[at.x].delta);
      weight *= mask;
    });
  }

  const AttentionBackwardArgs& args_;
  Task<T, Rows> task_;
  BackwardTiles<T, Rows, Dim>& tiles_;
  int first_query_ = -1;
  int first_key_ = -1;
};

template <class T, int Rows, int Dim>
__global__ void __launch_bounds__(2 * Rows, least_blocks<Rows, Dim>)
    attention_backward_kernel(const __grid_constant__ AttentionBackwardArgs args, Grid grid) {
  Backward<T, Rows, Dim> backward(args, grid);
  backward.make_query_gradient();
  backward.make_key_gradients();
}

/// Calls `use.operator()<T, Rows, Dim>()` with the smallest tile that holds a head. The f32 tiles
/// fit the 64 KiB of shared memory that sm_75 has.
template <class Use>
void with_tile(const AttentionArgs& args, const Use& use) {
  const int64_t dim = args.q.cols / args.heads;
  const int64_t widest = args.q.type == DType::f32 ? 192 : 256;
  if (dim > widest) throw std::runtime_error("on a GPU, a head may have at most 256 channels in bf16, or 192 in fp32");
  if (args.q.type == DType::f32) {
    if (dim <= 32) return use.template operator()<float, 32, 32>();
    if (dim <= 64) return use.template operator()<float, 32, 64>();
    return dim <= 128 ? use.template operator()<float, 16, 128>() : use.template operator()<float, 16, 192>();
  }
  if (dim > 128) return use.template operator()<Bf16, 16, 256>();
  if (dim > 64) return use.template operator()<Bf16, 32, 128>();
  const bool small = std::max(args.queries.longest, args.keys.longest) <= 32;
  if (dim > 32) return small ? use.template operator()<Bf16, 32, 64>() : use.template operator()<Bf16, 64, 64>();
  return small ? use.template operator()<Bf16, 32, 32>() : use.template operator()<Bf16, 64, 32>();
}

Grid grid_for(const AttentionArgs& args, int64_t tiles, std::initializer_list<Tensor> tensors) {
  const bool whole_heads = args.q.cols / args.heads * size_of(args.q.type) % 16 == 0;
  return {static_cast<int>(tiles), whole_heads && std::ranges::all_of(tensors, starts_aligned)};
}

Shape shape_for(const AttentionArgs& args, const Grid& grid, int64_t rows, size_t shared_bytes) {
  return {.blocks = args.queries.count() * args.heads * grid.tiles, .threads = 2 * rows, .shared_bytes = shared_bytes};
}

}  // namespace

void attention(const Queue& queue, const AttentionArgs& args) {
  with_tile(args, [&]<class T, int Rows, int Dim>() {
    const Grid grid = grid_for(args, ceil_div(args.queries.longest, Rows), {args.q, args.k, args.v, args.out});
    launch(queue, attention_kernel<T, Rows, Dim>, shape_for(args, grid, Rows, sizeof(ForwardTiles<T, Rows, Dim>)), args,
           grid);
  });
}

void attention_backward(const Queue& queue, const AttentionBackwardArgs& args) {
  const AttentionArgs& forward = args.forward;
  with_tile(forward, [&]<class T, int Rows, int Dim>() {
    const Grid grid =
        grid_for(forward, ceil_div(std::max(forward.queries.longest, forward.keys.longest), Rows),
                 {forward.q, forward.k, forward.v, forward.out, args.d_out, args.d_q, args.d_k, args.d_v});
    launch(queue, attention_backward_kernel<T, Rows, Dim>,
           shape_for(forward, grid, Rows, sizeof(BackwardTiles<T, Rows, Dim>)), args, grid);
  });
}

}  // namespace flowtrain::gpu::cuda
