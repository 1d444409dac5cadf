#pragma once

// Runs a kernel's threads as fibers, one block at a time. A warp runs as far as it can before the next one starts,
// which makes the most of a missing barrier.

#include <cuda_runtime_api.h>

#include <array>
#include <functional>

namespace flowtrain::emulator {

/// CUDA's built-in variables, for the thread that is running.
struct Builtins {
  uint3 thread;
  uint3 block;
  dim3 block_size;
  dim3 grid_size;
  void* shared = nullptr;
  size_t shared_bytes = 0;
};
extern Builtins builtins;

/// Checks the launch's limits and queues it. A refusal is left for cudaGetLastError.
void queue_kernel(const void* kernel, dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream,
                  std::function<void()> thread);
/// Lets a kernel ask for more than 48 KiB.
cudaError_t allow_shared_bytes(const void* kernel, int bytes);

// For a kernel's threads.

void block_barrier();
using Lanes = std::array<void*, 32>;
/// Waits for the whole warp to come with the same `combine`, which is then called once with each lane's `mine`.
void warp_collective(void* mine, void (*combine)(const Lanes&));
/// The bytes are garbage from now until `finish_copies`.
void start_copy(void* shared, const void* global);
void finish_copies();
/// Dies unless these 16 bytes are aligned and in the block's shared memory.
void require_shared(const void* address);

}  // namespace flowtrain::emulator
