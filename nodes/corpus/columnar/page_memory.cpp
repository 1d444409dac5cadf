#include "nodes/corpus/columnar/page_memory.h"

#include <algorithm>
#include <cstring>

namespace flowtrain {
namespace {

/// The allocator reuses smaller pieces well enough by itself.
constexpr size_t least_kept_piece = 256 << 10;
constexpr size_t most_kept_pieces = 32;

}  // namespace

PageShelf::Pieces PageShelf::take() {
  const std::lock_guard lock(mutex_);
  if (left_.empty()) return {};
  Pieces pieces = std::move(left_.back());
  left_.pop_back();
  return pieces;
}

void PageShelf::put(Pieces pieces) {
  const std::lock_guard lock(mutex_);
  left_.push_back(std::move(pieces));
}

PageMemory::PageMemory(PageShelf& shelf, uint64_t reserved, MemoryLease lease)
    : shelf_(shelf), reserved_(reserved), lease_(std::move(lease)), unused_(shelf.take()) {
  unused_.reserve(most_kept_pieces);
  for (const PageShelf::Piece& piece : unused_) held_ += piece.size;
}

PageMemory::~PageMemory() { shelf_.put(std::move(unused_)); }

char* PageMemory::allocate(size_t size) {
  size += alignment;
  const auto fitting = std::ranges::find_if(
      unused_, [&](const PageShelf::Piece& piece) { return piece.size >= size && piece.size / 2 <= size; });
  if (fitting != unused_.end()) {
    char* memory = fitting->memory.release();
    unused_.erase(fitting);
    return memory + alignment;
  }
  // With a little room to spare, the piece will do for the next row group too.
  if (size >= least_kept_piece && size < reserved_ / 2) size += size / 8;
  for (; held_ + size > reserved_ && !unused_.empty(); unused_.erase(unused_.begin())) held_ -= unused_[0].size;
  lease_.resize(std::max(held_ + size, reserved_) - reserved_);
  auto* memory = static_cast<char*>(::operator new(size, std::align_val_t(alignment)));
  held_ += size;
  std::memcpy(memory, &size, sizeof(size));
  return memory + alignment;
}

void PageMemory::release(char* memory) noexcept {
  PageShelf::Piece piece;
  piece.memory.reset(memory - alignment);
  std::memcpy(&piece.size, piece.memory.get(), sizeof(piece.size));
  if (piece.size >= least_kept_piece && held_ <= reserved_ && unused_.size() < most_kept_pieces) {
    unused_.push_back(std::move(piece));
  } else {
    held_ -= piece.size;
  }
}

}  // namespace flowtrain
