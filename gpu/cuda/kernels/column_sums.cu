#include "gpu/cuda/kernels/column_sums.cuh"

namespace flowtrain::gpu::cuda {
namespace {

constexpr int columns_per_block = 8;  // One 32-byte sector of each row.
constexpr int rows_per_block = 64;

__global__ void finish_sums(const __grid_constant__ ColumnSums sums) {
  const Gradient& result = sums.results[blockIdx.y];
  const int64_t column = static_cast<int64_t>(blockIdx.x) * columns_per_block + threadIdx.x;
  float sum = 0;
#pragma unroll 8
  for (int64_t block = threadIdx.y; block < sums.blocks; block += rows_per_block) {
    sum += Layout<float, true>::row(sums.partial, blockIdx.y * sums.blocks + block)[column];
  }

  float* shared = shared_memory<float>() + threadIdx.x;
  shared[threadIdx.y * columns_per_block] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || column >= result.tensor.cols) return;
  for (int y = 1; y < rows_per_block; ++y) sum += shared[y * columns_per_block];
  float& out = static_cast<float*>(result.tensor.data)[column];
  out = result.add ? out + sum : sum;
}

}  // namespace

ColumnSums::ColumnSums(const Queue& queue, std::initializer_list<Gradient> gradients, int64_t wanted) {
  for (const Gradient& gradient : gradients) {
    if (gradient.tensor) results[count++] = gradient;
  }
  const int64_t width = round_up(results[0].tensor.cols, pack_size);
  blocks = std::min(wanted, Queue::scratch_bytes / (count * width * size_of(DType::f32)));
  if (blocks == 0) throw std::runtime_error("the rows are too wide to sum");
  partial = {queue.scratch, DType::f32, count * blocks, width, width};
}

void ColumnSums::finish(const Queue& queue) const {
  launch(queue, finish_sums,
         {.blocks = partial.cols / columns_per_block,
          .blocks_y = count,
          .threads = columns_per_block,
          .threads_y = rows_per_block,
          .shared_bytes = sizeof(float) * columns_per_block * rows_per_block},
         *this);
}

}  // namespace flowtrain::gpu::cuda
