#include "nodes/corpus/unpack/chunker.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "nodes/corpus/blocks.h"
#include "nodes/corpus/convert/converted_text.h"
#include "nodes/corpus/unpack/encoding.h"

namespace flowtrain {

Chunker::Shape Chunker::add(Layers& shard, std::unique_ptr<convert::Converter> converter) {
  Utf8Text utf8(shard);
  convert::ConvertedText text(utf8, std::move(converter));
  EncodingCheck check(shard.name());
  Shape shape{.empty = true};
  bool has_lf = false;
  const auto end_lines_at = [&](size_t end) {
    check.add({memory_.data.get() + whole_, end - whole_});
    whole_ = end;
  };

  open_part(shard.name(), Chunk::Rows::lines);
  for (;;) {
    if (memory_.size - filled_ < Utf8Text::least_room || whole_ >= pool_.size()) make_room();
    char* start = memory_.data.get() + filled_;
    size_t count = text.read({start, std::min(memory_.size - filled_, pool_.size())});
    if (count == 0) break;
    if (std::exchange(shape.empty, false) && text.rows() != Chunk::Rows::lines) {
      chunk_.parts.back().rows = text.rows();
      check.give_no_offsets();
    }
    filled_ += count;
    if (filled_ - whole_ > Chunk::longest_line) {
      const size_t unseen = Chunk::longest_line + 1 - (filled_ - count - whole_);
      chunk_.parts.back().overlong = shape.overlong = std::memchr(start, '\n', unseen) == nullptr;
      if (shape.overlong) return shape;
    }
    // The lines after a huge one must not keep its memory alive.
    if (const void* end = memory_.permit ? std::memchr(start, '\n', count) : nullptr) {
      has_lf = true;
      end_lines_at(static_cast<const char*>(end) + 1 - memory_.data.get());
      make_room();
      start = memory_.data.get();
      count = filled_;
    }
    if (const void* last = memrchr(start, '\n', count)) {
      has_lf = true;
      end_lines_at(static_cast<const char*>(last) + 1 - memory_.data.get());
    }
  }
  if (filled_ > whole_) {
    constexpr std::string_view zeros("\0\0\0\0\0\0\0\0", 8);
    shape.ends_with_zeros = std::string_view(memory_.data.get() + whole_, filled_ - whole_).ends_with(zeros);
    shape.ends_lines_with_cr =
        !has_lf && std::count(memory_.data.get() + whole_, memory_.data.get() + filled_, '\r') > 1;
    memory_.data.get()[filled_++] = '\n';
    end_lines_at(filled_);
  }
  check.finish();
  chunk_.parts.back().end = whole_ - sent_;
  chunk_.parts.back().ends_shard = true;
  if (chunk_.part_bytes >= pool_.size() / 4) flush();
  return shape;
}

void Chunker::finish() {
  if (chunk_.parts.empty()) {
    send_({});
  } else {
    send(false);
  }
}

/// Moves the unfinished line to fresh memory, where it can at least double.
void Chunker::make_room() {
  const size_t tail = filled_ - whole_;
  const size_t size = std::min(2 * tail, Chunk::longest_line + 2 * Utf8Text::least_room);
  if (whole_ > sent_) send(false);
  auto permit = admit_ && is_oversize(size, pool_.size()) ? admit_(memory_for_record(size)) : nullptr;
  Bytes fresh = pool_.take(size);
  fresh.permit = std::move(permit);
  std::copy_n(memory_.data.get() + whole_, tail, fresh.data.get());
  memory_ = std::move(fresh);
  sent_ = whole_ = 0;
  filled_ = tail;
}

void Chunker::open_part(const std::string& name, Chunk::Rows rows) {
  chunk_.parts.push_back({.name = name, .rows = rows});
  chunk_.part_bytes += sizeof(Chunk::Part) + name.size();
}

void Chunker::send(bool in_use) {
  if (chunk_.parts.empty()) return;
  Chunk chunk = std::exchange(chunk_, {});
  chunk.text = {memory_.data.get() + sent_, whole_ - sent_};
  sent_ = whole_;
  if (in_use || chunk.text.size() < memory_.size / 2) {
    chunk.memory = Bytes::copy_of(chunk.text);
    chunk.text = {chunk.memory.data.get(), chunk.memory.size};
    if (is_oversize(chunk.text.size(), pool_.size())) chunk.memory.permit = memory_.permit;
  } else {
    chunk.memory = memory_;
  }
  Chunk::Part& last = chunk.parts.back();
  last.end = chunk.text.size();
  if (!last.ends_shard) open_part(last.name, last.rows);
  send_(std::move(chunk));
}

}  // namespace flowtrain
