#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

namespace flowtrain::graph {

/// Counts a node's items, and divides its workers' time between work and the reason for idling. Thread-safe.
class Meter {
 public:
  /// Why a worker with no work has none.
  enum class Idle : std::uint8_t { not_running, starved, blocked };

  /// Times are in seconds, averaged over the workers.
  struct Reading {
    uint64_t items = 0;
    uint64_t bytes = 0;
    double busy = 0;
    double starved = 0;
    double blocked = 0;
  };

  /// A stretch in which some worker was busy.
  struct Span {
    std::chrono::steady_clock::time_point start;
    std::chrono::steady_clock::time_point end;
  };

  /// Counts one more worker as busy while it lives, or with -1, one fewer.
  class Scope {
   public:
    explicit Scope(Meter& meter, int change = 1) : meter_(meter), change_(change) { meter_.add_busy(change_); }
    ~Scope() { meter_.add_busy(-change_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Meter& meter_;
    int change_;
  };

  explicit Meter(int workers) : workers_(workers) {}

  void idle_as(Idle reason);
  void count(size_t bytes);
  Reading read();
  /// Returns why the node is idle, or nullopt while a worker is busy.
  std::optional<Idle> idle();

  /// Has `count` call `observer` with the number of items so far, on the node's thread. Add observers before the node
  /// runs.
  void observe(std::function<void(uint64_t)> observer) { observers_.push_back(std::move(observer)); }
  /// Starts to record busy spans, and keeps the first `most` of them.
  void keep_spans(size_t most) { most_spans_ = most; }
  std::vector<Span> spans();

 private:
  void add_busy(int change);
  void settle();

  std::mutex mutex_;
  int workers_;
  int busy_workers_ = 0;
  Idle idle_ = Idle::not_running;
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
  Reading reading_;
  std::vector<std::function<void(uint64_t)>> observers_;
  size_t most_spans_ = 0;
  std::vector<Span> spans_;
};

}  // namespace flowtrain::graph
