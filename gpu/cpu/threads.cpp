#include "gpu/cpu/threads.h"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

// Declared here because omp.h belongs to the compiler, and this is all that we need of it.
extern "C" void omp_set_num_threads(int count);

namespace flowtrain::gpu::cpu {
namespace {

/// The element operations that pay for handing work to a thread.
constexpr int64_t least_work = 16384;

/// Denormals appear in Adam's moments and in softmax tails, and cost some processors a hundred cycles each.
class FlushDenormals {
#if defined(__SSE2__)
 public:
  FlushDenormals() { _mm_setcsr(saved_ | flush_outputs | flush_inputs); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned flush_outputs = 0x8000;
  static constexpr unsigned flush_inputs = 0x40;
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace

struct Threads::Arena : tbb::task_arena {
  using tbb::task_arena::task_arena;
};

Threads::Threads(int count) : count_(count), arena_(std::make_unique<Arena>(count)), scratch_(count) {}

Threads::~Threads() = default;

int Threads::parts_for(int64_t work) const {
  return static_cast<int>(std::clamp<int64_t>(work / least_work, 1, count_));
}

void Threads::run(int parts, const std::function<void(int)>& body) {
  const auto run_part = [&](int part) {
    [[maybe_unused]] const FlushDenormals flush;
    omp_set_num_threads(1);  // Debian's oneDNN would start an OpenMP team, to spin against ours.
    body(part);
  };
  if (parts == 1) {
    run_part(0);
    return;
  }
  // The static partitioner gives a part to the same thread each time, which finds its rows in its own cache.
  arena_->execute([&] { tbb::parallel_for(0, parts, run_part, tbb::static_partitioner()); });
}

int Threads::for_ranges(int64_t items, int64_t work_each, const std::function<void(Range)>& body) {
  const int parts = static_cast<int>(std::min<int64_t>(parts_for(items * work_each), items));
  if (parts > 0) run(parts, [&](int part) { body({part, items * part / parts, items * (part + 1) / parts}); });
  return parts;
}

void Threads::share(int parts, int64_t tasks, const std::function<void(int, int, int64_t)>& body) {
  struct alignas(64) Counter {
    std::atomic<int64_t> next = 0;
  };
  std::vector<Counter> counters(parts);
  run(parts, [&](int part) {
    for (int step = 0; step < parts; ++step) {
      const int owner = (part + step) % parts;
      std::atomic<int64_t>& next = counters[owner].next;
      for (int64_t task = 0; next.load(std::memory_order_relaxed) < tasks &&
                             (task = next.fetch_add(1, std::memory_order_relaxed)) < tasks;)
        body(part, owner, task);
    }
  });
}

void Threads::share_ranges(int64_t items, int64_t work_each, const std::function<void(Range)>& body) {
  const int parts = static_cast<int>(std::min<int64_t>(parts_for(items * work_each), items));
  if (parts == 0) return;
  const int64_t tasks =
      parts == 1 ? 1
                 : std::clamp<int64_t>(items * work_each / parts / least_work, 1, std::min<int64_t>(items / parts, 16));
  share(parts, tasks, [&](int part, int owner, int64_t task) {
    const int64_t index = owner * tasks + task;
    body({part, items * index / (parts * tasks), items * (index + 1) / (parts * tasks)});
  });
}

float* Threads::scratch(int part, int64_t floats) {
  constexpr size_t line = 64;
  std::vector<float>& memory = scratch_[part];
  // Whole cache lines of its own, so that vector loads do not straddle and parts do not share.
  const size_t wanted = floats + 2 * line / sizeof(float);
  if (memory.size() < wanted) memory.resize(wanted);
  void* start = memory.data();
  size_t room = memory.size() * sizeof(float);
  return static_cast<float*>(std::align(line, floats * sizeof(float), start, room));
}

}  // namespace flowtrain::gpu::cpu
