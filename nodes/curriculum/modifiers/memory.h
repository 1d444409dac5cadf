#pragma once

// Modifiers and their tokenizers keep their working memory here.

#include <memory>
#include <vector>

namespace flowtrain::modifiers {

/// What immutable, shared objects keep from one record of a block to the next, so as not to allocate for each.
class ModifierMemory {
 public:
  /// The owner's memory, which is made at its first call. An owner always asks for the same type.
  template <class Memory>
  Memory& of(const void* owner) {
    for (const Entry& entry : entries_) {
      if (entry.owner == owner) return *static_cast<Memory*>(entry.memory.get());
    }
    const auto memory = std::make_shared<Memory>();
    entries_.push_back({owner, memory});
    return *memory;
  }

 private:
  struct Entry {
    const void* owner;
    std::shared_ptr<void> memory;
  };

  std::vector<Entry> entries_;
};

}  // namespace flowtrain::modifiers
