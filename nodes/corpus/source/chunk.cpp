#include "nodes/corpus/source/chunk.h"

namespace flowtrain {
namespace {

std::unique_ptr<char[]> allocate(size_t size) { return std::make_unique_for_overwrite<char[]>(size + Bytes::spare); }

}  // namespace

Bytes Bytes::copy_of(std::string_view text) {
  Bytes bytes{allocate(text.size()), text.size()};
  text.copy(bytes.data.get(), text.size());
  return bytes;
}

Bytes BytesPool::take(size_t least) const {
  if (least > size_) return {allocate(least), least};
  std::unique_ptr<char[]> memory;
  const std::lock_guard own(shelf_->mutex);
  if (shelf_->unused.empty()) {
    memory = allocate(size_);
  } else {
    memory = std::move(shelf_->unused.back());
    shelf_->unused.pop_back();
  }
  ++shelf_->lent;
  const auto put_back = [shelf = shelf_](char* used) {
    const std::lock_guard lock(shelf->mutex);
    shelf->unused.emplace_back(used);
    if (--shelf->lent == 0) shelf->unused.clear();
  };
  return {{memory.release(), put_back}, size_};
}

}  // namespace flowtrain
