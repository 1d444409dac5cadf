#pragma once

// A mix of thousands of datasets has thousands of nodes that block, and nearly all of them are waiting at any time. As
// fibers they share a few threads. Code on a fiber must wait only on a Condition, and hold no other lock while it does.
// It may go on on another thread, so it must keep no reference to a thread_local across a wait.

#include <deque>
#include <functional>
#include <memory>
#include <thread>

#include "graph/condition.h"

namespace flowtrain::graph {

/// Starts a thread. If the system refuses, the error names the limits that may be the cause.
std::jthread start_thread(std::function<void()> work);

/// Threads that run fibers. Thread-safe.
class FiberPool {
 public:
  explicit FiberPool(int threads);
  FiberPool(const FiberPool&) = delete;
  FiberPool& operator=(const FiberPool&) = delete;
  /// Waits for every fiber to end.
  ~FiberPool();

  /// `work` must not throw.
  void start(std::function<void()> work);

 private:
  friend class Condition;

  void make_ready(Fiber* fiber);
  void serve();
  void close();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Fiber*> ready_;
  size_t alive_ = 0;
  bool closing_ = false;
  std::vector<std::jthread> threads_;
};

/// Runs work beside its caller: on another fiber if the caller is on one, and otherwise on a thread.
class Helper {
 public:
  /// `work` must not throw.
  explicit Helper(std::function<void()> work);
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  /// Waits for the work to end.
  ~Helper();

 private:
  struct Ending;

  std::shared_ptr<Ending> ending_;  ///< This is null if the work runs on a thread.
  std::jthread thread_;
};

}  // namespace flowtrain::graph
