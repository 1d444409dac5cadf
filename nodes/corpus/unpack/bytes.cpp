#include "nodes/corpus/unpack/bytes.h"

#include <algorithm>
#include <cstring>

namespace flowtrain {

std::string_view Lookahead::peek(size_t least) {
  constexpr size_t capacity = 64 << 10;
  if (ahead_.empty() && least > 0) ahead_ = source_.lend();
  while (ahead_.size() < least) {
    if (!buffer_) buffer_ = std::make_unique_for_overwrite<char[]>(capacity);
    if (!ahead_.empty()) std::memmove(buffer_.get(), ahead_.data(), ahead_.size());
    // Whoever only looks at a file's head should not pay for decoding more.
    const size_t wanted = offset_ == 0 ? std::max<size_t>(least, 4 << 10) : capacity;
    const size_t got = source_.read({buffer_.get() + ahead_.size(), wanted - ahead_.size()});
    ahead_ = {buffer_.get(), ahead_.size() + got};
    if (got == 0) break;
  }
  return ahead_;
}

void Lookahead::skip(size_t count) {
  ahead_.remove_prefix(count);
  offset_ += count;
}

size_t Lookahead::read(std::span<char> out) {
  if (!ahead_.empty()) {
    const size_t count = ahead_.copy(out.data(), out.size());
    skip(count);
    return count;
  }
  const size_t count = source_.read(out);
  offset_ += count;
  return count;
}

size_t FileRange::read(std::span<char> out) {
  const size_t count = file_.read_at(at_, out.first(std::min<uint64_t>(out.size(), end_ - at_)));
  at_ += count;
  return count;
}

}  // namespace flowtrain
