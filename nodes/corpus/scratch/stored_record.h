#pragma once

// This header reads and writes records that lie end to end as bytes.

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string_view>

namespace flowtrain {

/// A record as scratch and the shuffle's memory hold it: its number, its length, and its text.
struct StoredRecord {
  static constexpr size_t head_bytes = sizeof(uint64_t) + sizeof(uint32_t);

  uint64_t number = 0;
  std::string_view text;
  bool withdraws = false;  ///< This entry has no text, and says that the record with this number is dropped after all.

  static StoredRecord at(const char* memory) {
    StoredRecord record;
    uint32_t length = 0;
    std::memcpy(&record.number, memory, sizeof(number));
    std::memcpy(&length, memory + sizeof(number), sizeof(length));
    record.withdraws = length == UINT32_MAX;
    record.text = {memory + head_bytes, record.withdraws ? 0 : length};
    return record;
  }

  size_t bytes() const { return head_bytes + text.size(); }

  void write_to(char* memory) const {
    const uint32_t length = withdraws ? UINT32_MAX : static_cast<uint32_t>(text.size());
    std::memcpy(memory, &number, sizeof(number));
    std::memcpy(memory + sizeof(number), &length, sizeof(length));
    text.copy(memory + head_bytes, text.size());
  }
};

/// Calls `visit` with each of some records that lie end to end.
template <class Visit>
void for_each_stored(std::string_view records, const Visit& visit) {
  while (!records.empty()) {
    // Each head says where the next is, so the processor cannot fetch them ahead by itself.
    for (const int ahead : {2048, 2112, 2176, 2240}) __builtin_prefetch(records.data() + ahead);
    const StoredRecord record = StoredRecord::at(records.data());
    visit(record);
    records.remove_prefix(record.bytes());
  }
}

}  // namespace flowtrain
