#include "nodes/corpus/shuffle/ranges.h"

#include <algorithm>
#include <bit>

#include "nodes/common/io/checksum.h"

namespace flowtrain {

// The buckets' label is the ranges' counts, and then the ranges' own label.

Ranges::Ranges(Buckets buckets, int shared_bits)
    : buckets_(std::move(buckets)), shared_bits_(shared_bits), counts_(buckets_.size()) {
  buckets_.label().copy(reinterpret_cast<char*>(counts_.data()), bytes_of(counts_).size());
}

uint64_t Ranges::longest() const {
  return counts_.empty() ? 0 : std::ranges::max(counts_, {}, &Count::longest).longest;
}

int Ranges::range_bits() const { return shared_bits_ + std::countr_zero(buckets_.size()); }

std::string_view Ranges::label() const {
  const std::string_view whole = buckets_.label();
  return whole.substr(std::min(whole.size(), bytes_of(counts_).size()));
}

RangeWriter::RangeWriter(ScratchFile file, const Random& keys, size_t memory, int shared_bits)
    : keys_(keys),
      shared_bits_(shared_bits),
      bits_(BucketWriter::bits_for(memory)),
      counts_(size_t{1} << bits_),
      writer_(std::move(file), counts_.size(), memory) {}

void RangeWriter::add_all(std::string_view records) {
  for_each_stored(records, [this](const StoredRecord& record) { add(record); });
}

Ranges RangeWriter::finish(std::string_view label) && {
  return {std::move(writer_).finish(std::string(bytes_of(counts_)) += label), shared_bits_};
}

}  // namespace flowtrain
