// Embedding lookups.

#include "gpu/cuda/kernels/packs.cuh"

namespace flowtrain::gpu::cuda {
namespace {

/// `position_table` is in the compute type when it is learned, and f32 when it holds sinusoids.
template <class L, class Positions>
__global__ void embed_kernel(EmbedArgs args) {
  const auto [row, column] = pack_place(args.out);
  if (row >= args.out.rows) return;
  const auto token = L::load(args.table, static_cast<const int32_t*>(args.ids.data)[row], column);
  const auto position =
      Positions::load(args.position_table, static_cast<const int32_t*>(args.positions.data)[row], column);
  Pack sum;
  FOR_PACK(i) sum[i] = token[i] * args.scale + position[i];
  L::store(args.out, row, column, sum);
}

constexpr int scatter_threads = 128;
constexpr int warps = scatter_threads / warp_size;
constexpr int rows_per_warp = 2048;  // A block lists its rows among this many for each warp, then adds them.
constexpr int lists_in_flight = 8;

struct RowLists {
  uint16_t rows[warps][rows_per_warp];
  int counts[warps];
};

/// Lists, in order, the rows of this warp's share whose ids belong to this block.
__device__ inline void list_rows(const int32_t* ids, int64_t count, RowLists& lists) {
  const int warp = threadIdx.x / warp_size;
  const int lane = threadIdx.x % warp_size;
  int listed = 0;
  for (int first = warp * rows_per_warp; first < (warp + 1) * rows_per_warp && first < count;
       first += lists_in_flight * warp_size) {
    bool mine[lists_in_flight];
#pragma unroll
    for (int r = 0; r < lists_in_flight; ++r) {
      const int row = first + r * warp_size + lane;
      mine[r] = row < count && (ids[row] & (gridDim.x - 1)) == blockIdx.x;
    }
#pragma unroll
    for (int r = 0; r < lists_in_flight; ++r) {
      const uint32_t lanes = __ballot_sync(all_lanes, mine[r]);
      if (mine[r]) lists.rows[warp][listed + __popc(lanes & ((1U << lane) - 1))] = first + r * warp_size + lane;
      listed += __popc(lanes);
    }
  }
  if (lane == 0) lists.counts[warp] = listed;
}

/// A block owns the ids whose low bits are its number, and adds their rows in order. So the sums need no atomics.
/// gridDim.x is a power of two.
template <class L>
__global__ void __launch_bounds__(scatter_threads) embed_backward_kernel(EmbedBackwardArgs args) {
  // The commonest token's rows all fall to one block, whose time is set by how many it loads at once.
  constexpr int rows_in_flight = 32 / sizeof(typename L::Element);
  const int64_t column = (static_cast<int64_t>(blockIdx.y) * scatter_threads + threadIdx.x) * pack_size;
  RowLists& lists = *shared_memory<RowLists>();
  int32_t id = -1;  // Whose sum is in registers.
  Pack sum;
  const auto flush = [&] {
    if (id >= 0) L::Floats::store(Gradient{args.d_table, true}, id, column, sum);
    sum = {};
  };

  for (int64_t first = 0; first < args.d_out.rows; first += warps * rows_per_warp) {
    const int32_t* ids = static_cast<const int32_t*>(args.ids.data) + first;
    __syncthreads();
    list_rows(ids, args.d_out.rows - first, lists);
    __syncthreads();
    for (int warp = 0; warp < warps; ++warp) {
      for (int done = 0, count = lists.counts[warp]; done < count; done += rows_in_flight) {
        int32_t row_ids[rows_in_flight];
        Stored<typename L::Element> d_out[rows_in_flight];
#pragma unroll
        for (int r = 0; r < rows_in_flight; ++r) {
          const int row = lists.rows[warp][min(done + r, count - 1)];
          row_ids[r] = ids[row];
          d_out[r] = L::load(args.d_out, first + row, column);
        }
#pragma unroll
        for (int r = 0; r < rows_in_flight; ++r) {
          if (done + r >= count) continue;
          if (row_ids[r] != id) flush();
          id = row_ids[r];
          FOR_PACK(i) sum[i] += d_out[r][i] * args.scale;
        }
      }
    }
  }
  flush();
}

}  // namespace

void embed(const Queue& queue, const EmbedArgs& args) {
  with_layout({args.out, args.table, args.position_table}, [&]<class L>(L) {
    auto* kernel = args.position_table.type == DType::f32 ? embed_kernel<L, typename L::Floats> : embed_kernel<L, L>;
    launch(queue, kernel, pack_shape(args.out), args);
  });
}

void embed_backward(const Queue& queue, const EmbedBackwardArgs& args) {
  int64_t owners = 1;
  while (owners < std::min<int64_t>(args.d_table.rows, 2 * queue.multiprocessors)) owners *= 2;
  const Shape shape{.blocks = owners,
                    .blocks_y = ceil_div(args.d_out.cols, scatter_threads * pack_size),
                    .threads = scatter_threads,
                    .shared_bytes = sizeof(RowLists)};
  with_layout({args.d_out, args.d_table}, [&]<class L>(L) { launch(queue, embed_backward_kernel<L>, shape, args); });
}

}  // namespace flowtrain::gpu::cuda
