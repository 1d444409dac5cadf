#include "nodes/vocabulary/word_index.h"

#include <utility>

namespace flowtrain {

int32_t WordIndex::add(std::string_view word) {
  const uint32_t hash = hash_of(word);
  Slot& found = slots_[place_of(word, hash)];
  if (found.number != none) return found.number;
  found = {hash, size()};
  text_ += word;
  starts_.push_back(static_cast<uint32_t>(text_.size()));
  if (static_cast<size_t>(size()) > slots_.size() / 2) {
    for (const Slot slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.number != none) slots_[place_of((*this)[slot.number], slot.hash)] = slot;
    }
  }
  return size() - 1;
}

}  // namespace flowtrain
