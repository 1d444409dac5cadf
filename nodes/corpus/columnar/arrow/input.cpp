#include "nodes/corpus/columnar/arrow/input.h"

#include <arrow/buffer.h>

#include <algorithm>
#include <cstring>

namespace flowtrain::columnar {

arrow::Status CountedPool::Allocate(int64_t size, int64_t alignment, uint8_t** out) {
  if (size < 0) return arrow::Status::Invalid("a size is negative");
  ARROW_RETURN_NOT_OK(allocator_ == nullptr
                          ? arrow::system_memory_pool()->Allocate(size, alignment, out)
                          : bridge_.call_back([&] { *out = reinterpret_cast<uint8_t*>(allocator_->allocate(size)); }));
  held_ += size;
  return arrow::Status::OK();
}

arrow::Status CountedPool::Reallocate(int64_t old_size, int64_t new_size, int64_t alignment, uint8_t** memory) {
  uint8_t* moved = nullptr;
  ARROW_RETURN_NOT_OK(Allocate(new_size, alignment, &moved));
  std::copy_n(*memory, std::min(old_size, new_size), moved);
  Free(std::exchange(*memory, moved), old_size, alignment);
  return arrow::Status::OK();
}

void CountedPool::Free(uint8_t* memory, int64_t size, int64_t alignment) {
  if (allocator_ == nullptr) {
    arrow::system_memory_pool()->Free(memory, size, alignment);
  } else {
    allocator_->release(reinterpret_cast<char*>(memory));
  }
  held_ -= size;
}

InputFile::InputFile(const StoredFile& file, Bridge& bridge, arrow::MemoryPool& pool, int64_t least_read)
    : file_(file), bridge_(bridge), pool_(pool), least_read_(least_read), size_(static_cast<int64_t>(file.size())) {}

void InputFile::fetch(std::vector<arrow::io::ReadRange> ranges) {
  std::ranges::sort(ranges, {}, &arrow::io::ReadRange::offset);
  // The gaps that are read along may come to as much as the ranges, and a little more.
  int64_t spare = 64 << 10;
  for (arrow::io::ReadRange& range : ranges) spare += range.length = checked(available(range.offset, range.length));
  for (size_t next = 0; next < ranges.size();) {
    const int64_t start = ranges[next].offset;
    int64_t end = start;
    for (; next < ranges.size() && ranges[next].offset - end <= spare; ++next) {
      spare -= std::max<int64_t>(ranges[next].offset - end, 0);
      end = std::max(end, ranges[next].offset + ranges[next].length);
    }
    fetched_.push_back({start, checked(load(start, end - start))});
  }
}

arrow::Result<int64_t> InputFile::available(int64_t offset, int64_t size) {
  if (offset < 0 || size < 0 || offset > size_) return arrow::Status::Invalid("it points outside the file");
  ran_out_ = ran_out_ || size > size_ - offset;
  return std::min(size, size_ - offset);
}

std::shared_ptr<arrow::Buffer> InputFile::held(int64_t offset, int64_t size) const {
  const auto covers = [&](const Piece& piece) {
    return piece.bytes && piece.offset <= offset && offset + size <= piece.offset + piece.bytes->size();
  };
  const auto after = std::ranges::upper_bound(fetched_, offset, {}, &Piece::offset);
  const Piece& piece = after != fetched_.begin() && covers(after[-1]) ? after[-1] : ahead_;
  return covers(piece) ? arrow::SliceBuffer(piece.bytes, offset - piece.offset, size) : nullptr;
}

arrow::Status InputFile::fill(int64_t offset, int64_t size, uint8_t* out) {
  // What was read ahead is not read again, so a pass over a stream asks for consecutive ranges.
  if (ahead_.bytes && offset >= ahead_.offset && offset < ahead_.offset + ahead_.bytes->size()) {
    const int64_t known = std::min(size, ahead_.offset + ahead_.bytes->size() - offset);
    out = std::copy_n(ahead_.bytes->data() + (offset - ahead_.offset), known, out);
    offset += known;
    size -= known;
  }
  const std::span room(reinterpret_cast<char*>(out), static_cast<size_t>(size));
  size_t count = 0;
  if (size > 0) ARROW_RETURN_NOT_OK(bridge_.call_back([&] { count = file_.read_at(offset, room); }));
  return count == room.size() ? arrow::Status::OK() : arrow::Status::IOError("it shrank while it was being read");
}

arrow::Result<std::shared_ptr<arrow::Buffer>> InputFile::load(int64_t offset, int64_t size) {
  ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> bytes, arrow::AllocateBuffer(size, &pool_));
  ARROW_RETURN_NOT_OK(fill(offset, size, bytes->mutable_data()));
  return bytes;
}

arrow::Result<std::shared_ptr<arrow::Buffer>> InputFile::ReadAt(int64_t offset, int64_t size) {
  ARROW_ASSIGN_OR_RAISE(size, available(offset, size));
  if (std::shared_ptr<arrow::Buffer> bytes = held(offset, size)) return bytes;
  if (size >= least_read_) return load(offset, size);
  // The piece begins on a multiple of 8, so that its values are aligned as they are in the file.
  const int64_t start = offset / 8 * 8;
  ARROW_ASSIGN_OR_RAISE(auto bytes, load(start, std::min(least_read_ + 8, size_ - start)));
  ahead_ = {start, std::move(bytes)};
  return held(offset, size);
}

arrow::Result<int64_t> InputFile::ReadAt(int64_t offset, int64_t size, void* out) {
  ARROW_ASSIGN_OR_RAISE(size, available(offset, size));
  if (size >= least_read_ && !held(offset, size)) {
    ARROW_RETURN_NOT_OK(fill(offset, size, static_cast<uint8_t*>(out)));
  } else if (size > 0) {
    ARROW_ASSIGN_OR_RAISE(const auto bytes, ReadAt(offset, size));
    std::memcpy(out, bytes->data(), size);
  }
  return size;
}

arrow::Result<std::shared_ptr<arrow::Buffer>> InputFile::Read(int64_t size) {
  ARROW_ASSIGN_OR_RAISE(auto bytes, ReadAt(position_, size));
  position_ += bytes->size();
  return bytes;
}

arrow::Result<int64_t> InputFile::Read(int64_t size, void* out) {
  ARROW_ASSIGN_OR_RAISE(size, ReadAt(position_, size, out));
  position_ += size;
  return size;
}

arrow::Future<std::shared_ptr<arrow::Buffer>> InputFile::ReadAsync(const arrow::io::IOContext& /*context*/,
                                                                   int64_t offset, int64_t size) {
  return ReadAt(offset, size);
}

arrow::Future<std::shared_ptr<arrow::Buffer>> InputFile::ReadAsync(const arrow::io::IOContext& context, int64_t offset,
                                                                   int64_t size, bool may_be_short) {
  if (!may_be_short && offset >= 0 && size > size_ - offset)
    return arrow::Status::Invalid("it points outside the file");
  return ReadAsync(context, offset, size);
}

arrow::Status InputFile::Seek(int64_t offset) {
  position_ = offset;
  return arrow::Status::OK();
}

}  // namespace flowtrain::columnar
