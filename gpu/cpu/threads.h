#pragma once

// The CPU's kernels run their parallel loops through this class.

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace flowtrain::gpu::cpu {

/// One thread's part of a loop.
struct Range {
  int part = 0;
  int64_t first = 0;
  int64_t last = 0;  ///< One past the end.
};

/// The CPU back end's share of oneTBB's threads, and their scratch memory.
///
/// Work is cut by its size and the thread count, never by who is free, so results do not depend on timing. A part whose
/// thread is busy with input goes to another; nothing spins at a barrier.
class Threads {
 public:
  explicit Threads(int count);
  ~Threads();
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;

  int count() const { return count_; }
  /// How many parts pay for their start, when the whole job takes about `work` element operations.
  int parts_for(int64_t work) const;

  /// Calls `body` for each part below `parts`, with denormals flushed and oneDNN kept to the calling thread.
  void run(int parts, const std::function<void(int)>& body);
  /// Cuts `items` into even ranges, none empty, and returns how many there were.
  int for_ranges(int64_t items, int64_t work_each, const std::function<void(Range)>& body);
  /// Calls `body(part, owner, task)` once for each owner below `parts` and each task below `tasks`. A part does its own
  /// tasks in order, and then helps with those that others have not begun, since cores seldom run equally fast. So a
  /// task's result must not depend on the part that does it.
  void share(int parts, int64_t tasks, const std::function<void(int part, int owner, int64_t task)>& body);
  /// Like `for_ranges`, but a part may be given several ranges, and which ones depends on timing.
  void share_ranges(int64_t items, int64_t work_each, const std::function<void(Range)>& body);

  /// A part's own floats, which keep their values until that part asks for more. The worst batch sizes them.
  float* scratch(int part, int64_t floats);

 private:
  struct Arena;
  int count_;
  std::unique_ptr<Arena> arena_;
  std::vector<std::vector<float>> scratch_;
};

}  // namespace flowtrain::gpu::cpu
