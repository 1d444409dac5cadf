#pragma once

// A block's rejects must reach a `[write]` in one order, wherever blocks end. These helpers keep them in step with the
// records.

#include "nodes/corpus/blocks.h"

namespace flowtrain {

/// Visits the block's records, by index, and its rejects, in the order of their numbers.
template <class OnRecord, class OnReject>
void in_order_of_numbers(RecordBlock& block, const OnRecord& on_record, const OnReject& on_reject) {
  std::ranges::stable_sort(block.rejects, {}, &RecordBlock::Reject::number);
  size_t record = 0;
  for (RecordBlock::Reject& reject : block.rejects) {
    for (; record < block.size() && block.numbers[record] < reject.number; ++record) on_record(record);
    on_reject(reject);
  }
  for (; record < block.size(); ++record) on_record(record);
}

/// Spells a reject as a text that no record has, for scratch.
std::string pack_reject(const RecordBlock::Reject& reject);
/// The reject that `pack_reject` spelled, or none if the text is a record.
std::optional<RecordBlock::Reject> unpack_reject(uint64_t number, std::string_view text);

}  // namespace flowtrain
