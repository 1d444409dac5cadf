#pragma once

// Nodes lease memory from a shared budget, so that a job which outgrows it stops with an error that gives the way out.

#include <atomic>
#include <cstdint>
#include <string>
#include <utility>

namespace flowtrain {

/// `resources.memory`, shared among the nodes whose memory grows with the corpus. Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(uint64_t limit) : limit_(limit) {}

  /// Counts memory that is held until `give_back`, or as long as the budget lives. It does not check the limit.
  void set_aside(uint64_t bytes) { used_ += bytes; }
  void give_back(uint64_t bytes) { used_ -= bytes; }

 private:
  friend class MemoryLease;

  uint64_t limit_;
  std::atomic<uint64_t> used_ = 0;
};

/// One node's part of a budget, which must outlive it.
class MemoryLease {
 public:
  /// Both texts go into the error: what the memory is for, and what the user can do other than raise the budget.
  MemoryLease(MemoryBudget& budget, std::string purpose, std::string way_out)
      : budget_(budget), purpose_(std::move(purpose)), way_out_(std::move(way_out)) {}
  MemoryLease(MemoryLease&& other) noexcept
      : budget_(other.budget_),
        purpose_(std::move(other.purpose_)),
        way_out_(std::move(other.way_out_)),
        bytes_(std::exchange(other.bytes_, 0)) {}
  ~MemoryLease() { budget_.used_ -= bytes_; }

  /// Sets the lease's size. Throws if the lease grows and the budget has no room.
  void resize(uint64_t bytes);
  void grow(uint64_t bytes) { resize(bytes_ + bytes); }

 private:
  MemoryBudget& budget_;
  std::string purpose_;
  std::string way_out_;
  uint64_t bytes_ = 0;
};

}  // namespace flowtrain
