#pragma once

// A shuffle orders records in a Deck, as many at a time as fit in memory.

#include <span>

#include "gpu/random.h"
#include "nodes/common/pages.h"
#include "nodes/corpus/scratch/stored_record.h"

namespace flowtrain {

/// Records in a fixed amount of memory, which also has room to sort them.
class Deck {
 public:
  struct Card {
    uint64_t key = 0;
    const char* record = nullptr;  ///< Points to the bytes of a StoredRecord.
  };

  /// The memory for so many records, which take so many bytes as they are stored.
  static constexpr uint64_t memory_for(uint64_t records, uint64_t bytes) {
    return bytes + records * (2 * sizeof(Card) + sizeof(uint32_t)) + 64;
  }

  explicit Deck(size_t memory) : memory_(memory) {}

  bool can_hold(uint64_t records, uint64_t bytes) const {
    return records < UINT32_MAX && memory_for(records, bytes) <= memory_.size();
  }
  /// Copies the record in. Returns false if there is no room.
  bool add(const StoredRecord& record) {
    if (!can_hold(count_ + 1, bytes_ + record.bytes())) return false;
    record.write_to(memory_.data() + bytes_);
    bytes_ += record.bytes();
    ++count_;
    return true;
  }
  /// Forgets the deck's records, and gives the place at which to put `records` new ones, of `bytes` in all. The deck
  /// must be able to hold them. 64 more bytes may be used.
  char* replace(uint64_t records, uint64_t bytes);
  /// Forgets its records, and gives their memory back.
  void clear();

  std::string_view records() const { return {memory_.data(), bytes_}; }
  /// Returns the records' cards in ascending order of `keys.bits(number)`, less those that are withdrawn. They are
  /// valid until the deck next changes.
  std::span<const Card> sort(const Random& keys);

 private:
  Pages memory_;
  uint64_t count_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace flowtrain
