#include "tests/gpu/emulator/threads.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <cstring>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "tests/gpu/emulator/device.h"
#include "tests/gpu/emulator/settings.h"

namespace flowtrain::emulator {

Builtins builtins;

namespace {

namespace context = boost::context;

constexpr size_t warp_size = 32;
constexpr size_t most_threads = 1024;

/// Hands a fiber the stack that its thread number owns.
struct ReusedStack {
  static constexpr size_t bytes = 64 << 10;
  size_t thread;

  context::stack_context allocate() const {
    static std::array<std::unique_ptr<std::byte[]>, most_threads> stacks;
    if (!stacks.at(thread)) stacks.at(thread) = std::make_unique_for_overwrite<std::byte[]>(bytes);
    context::stack_context stack;
    stack.size = bytes;
    stack.sp = stacks.at(thread).get() + bytes;
    return stack;
  }
  void deallocate(context::stack_context& /*stack*/) const {}
};

struct Thread {
  enum class State : std::uint8_t { ready, at_barrier, at_collective, done };

  uint3 index{};
  State state = State::done;
  context::fiber own;
  context::fiber scheduler;
  void* payload = nullptr;
  void (*combine)(const Lanes&) = nullptr;
  std::vector<std::pair<void*, const void*>> copies;

  void wait(State at) {
    state = at;
    scheduler = std::move(scheduler).resume();
  }
};

Thread* running = nullptr;
bool skips_barriers = false;
std::map<const void*, size_t> shared_limits;

size_t count_in(std::span<Thread> threads, Thread::State state) {
  return std::ranges::count(threads, state, &Thread::state);
}

void run_warp(std::span<Thread> warp, bool backwards) {
  for (;;) {
    for (size_t i = 0; i < warp.size(); ++i) {
      running = &warp[backwards ? warp.size() - 1 - i : i];
      if (running->state != Thread::State::ready) continue;
      builtins.thread = running->index;
      running->own = std::move(running->own).resume();
    }
    const size_t waiting = count_in(warp, Thread::State::at_collective);
    if (waiting == 0) return;
    if (waiting != warp_size || std::ranges::count(warp, warp[0].combine, &Thread::combine) != warp_size) {
      die("every lane named in a warp function's mask must run that function (Programming Guide, Warp Shuffle "
          "Functions)");
    }
    Lanes lanes;
    std::ranges::transform(warp, lanes.begin(), &Thread::payload);
    warp[0].combine(lanes);
    for (Thread& lane : warp) lane.state = Thread::State::ready;
  }
}

void run_block(std::span<Thread> threads, const std::function<void()>& body, bool backwards) {
  for (size_t i = 0; i < threads.size(); ++i) {
    Thread& thread = threads[i];
    const dim3 size = builtins.block_size;
    const auto number = static_cast<unsigned>(i);
    thread.index = {number % size.x, number / size.x % size.y, number / size.x / size.y};
    thread.own = context::fiber(std::allocator_arg, ReusedStack{i}, [&](context::fiber&& scheduler) {
      thread.scheduler = std::move(scheduler);
      body();
      if (!thread.copies.empty()) die("a thread ended before its asynchronous copies");
      thread.state = Thread::State::done;
      return std::move(thread.scheduler);
    });
  }
  const size_t warps = (threads.size() + warp_size - 1) / warp_size;
  for (;;) {
    for (Thread& thread : threads) thread.state = Thread::State::ready;
    for (size_t i = 0; i < warps; ++i) {
      const size_t first = (backwards ? warps - 1 - i : i) * warp_size;
      run_warp(threads.subspan(first, std::min(warp_size, threads.size() - first)), backwards);
    }
    const size_t waiting = count_in(threads, Thread::State::at_barrier);
    if (waiting == 0) return;
    if (waiting != threads.size()) {
      die("__syncthreads must be reached by the whole block or by none of it (Programming Guide, Synchronization "
          "Functions)");
    }
  }
}

void run_grid(dim3 grid, dim3 block, size_t shared_bytes, const std::function<void()>& body) {
  static int64_t launches = 0;
  const bool backwards = (launches++ + number("order", 0)) % 2 == 1;
  skips_barriers = planted("barrier");
  std::vector<Thread> threads(size_t{block.x} * block.y * block.z);
  std::vector<std::byte> shared(shared_bytes);
  builtins = {.block_size = block, .grid_size = grid, .shared = shared.data(), .shared_bytes = shared_bytes};
  const uint64_t blocks = uint64_t{grid.x} * grid.y * grid.z;
  for (uint64_t i = 0; i < blocks; ++i) {
    const uint64_t at = backwards ? blocks - 1 - i : i;
    builtins.block = {static_cast<unsigned>(at % grid.x), static_cast<unsigned>(at / grid.x % grid.y),
                      static_cast<unsigned>(at / grid.x / grid.y)};
    if (shared_bytes > 0) std::memset(shared.data(), poison, shared_bytes);
    run_block(threads, body, backwards);
  }
}

/// The limits are those of the Programming Guide's Technical Specifications per Compute Capability.
cudaError_t check_launch(const void* kernel, dim3 grid, dim3 block, size_t shared_bytes) {
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  if (threads == 0 || threads > most_threads || block.z > 64) {
    return refuse(cudaErrorInvalidConfiguration, "a block has 1 to 1024 threads");
  }
  if (grid.x == 0 || grid.y == 0 || grid.z == 0 || grid.x > INT32_MAX || grid.y > 65535 || grid.z > 65535) {
    return refuse(cudaErrorInvalidConfiguration, "a grid is not empty, and at most (2^31 - 1) x 65535 x 65535");
  }
  if (shared_bytes > (shared_limits.contains(kernel) ? shared_limits[kernel] : 48 << 10)) {
    return refuse(cudaErrorInvalidValue, "shared memory above 48 KiB needs cudaFuncSetAttribute first");
  }
  return cudaSuccess;
}

}  // namespace

void queue_kernel(const void* kernel, dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream,
                  std::function<void()> thread) {
  const Lock lock;
  if (planted("shared_memory")) shared_bytes += 48 << 10;
  if (remember(check_launch(kernel, grid, block, shared_bytes)) != cudaSuccess) return;
  queue(stream, [=, body = std::move(thread)] { run_grid(grid, block, shared_bytes, body); });
}

cudaError_t allow_shared_bytes(const void* kernel, int bytes) {
  const int64_t capability = number("capability", 90);
  const int most_kib = capability == 90 || capability == 100 ? 227 : capability == 80 ? 163 : capability > 80 ? 99 : 64;
  if (bytes > most_kib << 10) return refuse(cudaErrorInvalidValue, "this GPU has less shared memory for a block");
  shared_limits[kernel] = bytes;
  return cudaSuccess;
}

void block_barrier() {
  if (!skips_barriers) running->wait(Thread::State::at_barrier);
}

void warp_collective(void* mine, void (*combine)(const Lanes&)) {
  running->payload = mine;
  running->combine = combine;
  running->wait(Thread::State::at_collective);
}

void require_shared(const void* address) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(builtins.shared);
  if (offset % 16 != 0 || offset >= builtins.shared_bytes) {
    die("cp.async and ldmatrix take aligned addresses in shared memory (PTX ISA)");
  }
}

void start_copy(void* shared, const void* global) {
  require_shared(shared);
  if (reinterpret_cast<uintptr_t>(global) % 16 != 0) die("cp.async takes an aligned source (PTX ISA)");
  std::memset(shared, poison, 16);
  running->copies.emplace_back(shared, global);
}

void finish_copies() {
  for (const auto& [shared, global] : running->copies) std::memcpy(shared, global, 16);
  running->copies.clear();
}

}  // namespace flowtrain::emulator
