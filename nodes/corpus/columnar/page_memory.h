#pragma once

// The workers that decode a table take their memory here. Each row group asks for the same few large pieces, and the
// system would clear fresh pages for every one.

#include <mutex>

#include "nodes/common/memory_budget.h"
#include "nodes/corpus/columnar/plugin.h"

namespace flowtrain {

/// The pieces that idle workers have left. Thread-safe.
class PageShelf {
 public:
  struct Piece {
    struct Release {
      void operator()(char* freed) const { ::operator delete(freed, std::align_val_t(columnar::Allocator::alignment)); }
    };

    std::unique_ptr<char, Release> memory;
    size_t size = 0;
  };
  using Pieces = std::vector<Piece>;

  /// Returns what one worker left, or nothing.
  Pieces take();
  void put(Pieces pieces);

 private:
  std::mutex mutex_;
  std::vector<Pieces> left_;
};

/// One worker's memory. Up to `reserved` bytes, it keeps large pieces for the next use, and leaves them on the shelf
/// at its end. What is in use beyond that is leased. Not thread-safe.
class PageMemory final : public columnar::Allocator {
 public:
  PageMemory(PageShelf& shelf, uint64_t reserved, MemoryLease lease);
  ~PageMemory() override;

  char* allocate(size_t size) override;
  void release(char* memory) noexcept override;

 private:
  PageShelf& shelf_;
  uint64_t reserved_;
  MemoryLease lease_;
  PageShelf::Pieces unused_;  ///< Each piece begins with its size, in front of the memory that is given out.
  uint64_t held_ = 0;         ///< The size of all pieces, in use or not.
};

}  // namespace flowtrain
