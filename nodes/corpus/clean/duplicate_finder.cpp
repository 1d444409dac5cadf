#include "nodes/corpus/clean/duplicate_finder.h"

#include <cstring>

namespace flowtrain {

void DuplicateFinder::put_aside(const Entry& entry) {
  if (!aside_) aside_.emplace(scratch_.temporary(), size_t{1} << bits_, memory_);
  std::memcpy(aside_->add(parts_.bits(entry.hash.high) >> (64 - bits_), sizeof(entry)), &entry, sizeof(entry));
}

void DuplicateFinder::settle(const std::function<void(uint64_t)>& found, const std::function<void()>& before_part) {
  table_.clear();
  if (!aside_) return;
  const Buckets parts = std::move(*aside_).finish();
  aside_.reset();
  for (size_t part = 0; part < parts.size(); ++part) {
    before_part();
    DuplicateFinder finder(table_, scratch_, memory_, depth_ + 1);
    parts.read_in_order(part, [&](std::string_view entries) {
      for (Entry entry; !entries.empty(); entries.remove_prefix(sizeof(entry))) {
        std::memcpy(&entry, entries.data(), sizeof(entry));
        if (finder.repeats(entry)) found(entry.number);
      }
    });
    finder.settle(found, before_part);
  }
}

}  // namespace flowtrain
