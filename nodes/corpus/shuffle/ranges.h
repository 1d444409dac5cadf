#pragma once

// A shuffle that does not fit in memory divides its records among ranges of keys on scratch, and then sorts one range
// at a time.

#include "gpu/random.h"
#include "nodes/corpus/scratch/buckets.h"
#include "nodes/corpus/scratch/stored_record.h"

namespace flowtrain {

/// Records on scratch, in ranges of their keys, which are `keys.bits(number)`. Within a range they have no order.
class Ranges {
 public:
  struct Count {
    uint64_t stored = 0;  ///< How many records the range stores, counting withdrawals.
    uint64_t kept = 0;
    uint64_t longest = 0;  ///< The bytes of the range's longest record, as it is stored.
  };

  /// Opens the ranges of a file that a RangeWriter finished. Its `shared_bits` must have been 0.
  explicit Ranges(Buckets buckets) : Ranges(std::move(buckets), 0) {}

  const Buckets& buckets() const { return buckets_; }
  const Count& count(size_t range) const { return counts_[range]; }
  /// The bytes of the longest record in any range, as it is stored.
  uint64_t longest() const;
  /// How many leading bits the keys of one range share.
  int range_bits() const;
  /// The label that was given to RangeWriter::finish.
  std::string_view label() const;

 private:
  friend class RangeWriter;
  Ranges(Buckets buckets, int shared_bits);

  Buckets buckets_;
  int shared_bits_;
  std::vector<Count> counts_;
};

/// Scatters records into ranges as they arrive.
class RangeWriter {
 public:
  /// All the keys must begin with the same `shared_bits`.
  RangeWriter(ScratchFile file, const Random& keys, size_t memory, int shared_bits = 0);

  void add(const StoredRecord& record) {
    const size_t range = keys_.bits(record.number) << shared_bits_ >> (64 - bits_);
    record.write_to(writer_.add(range, record.bytes()));
    ++counts_[range].stored;
    counts_[range].kept += record.withdraws ? -1 : 1;
    if (record.bytes() > counts_[range].longest) counts_[range].longest = record.bytes();
    if (record.bytes() > 1 << 20) writer_.write_large();
  }
  void add_all(std::string_view records);

  Ranges finish(std::string_view label = {}) &&;

 private:
  Random keys_;
  int shared_bits_;
  int bits_;
  std::vector<Ranges::Count> counts_;
  BucketWriter writer_;
};

}  // namespace flowtrain
