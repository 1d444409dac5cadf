#pragma once

// The global shuffle and the shuffle in windows both order their records with a Dealer.

#include "nodes/corpus/shuffle/deck.h"
#include "nodes/corpus/shuffle/ranges.h"
#include "nodes/corpus/shuffle/shuffle.h"

namespace flowtrain {

/// Takes records into memory, or into ranges once they do not fit, and sends them on in the
/// order of their keys, as the blocks of one epoch after another.
class Dealer {
 public:
  /// The part of the shuffle's memory that is for a RangeWriter. Another writer may be alive beside the dealer's own.
  static size_t writer_memory(size_t memory) { return std::min<size_t>(memory / 4, size_t{512} << 20); }

  /// `open_file` gives the file to spill to. `options` and `ports` must outlive the dealer.
  Dealer(const ShuffleOptions& options, const RecordPorts& ports, std::function<ScratchFile()> open_file);

  uint64_t epoch() const { return block_.epoch; }
  Random keys(uint64_t epoch) const { return random_.fork(epoch); }

  void take(const StoredRecord& record) {
    if (!writer_ && !deck_.add(record)) spill();
    if (writer_) writer_->add(record);
  }
  /// Moves the records taken so far to scratch, where later ones then go too.
  void spill();
  bool spilled() const { return writer_.has_value(); }
  /// Ends the taking of records that were spilled.
  Ranges finish_ranges(std::string_view label = {});

  /// Whether the next `count` records come before the first that is wanted.
  bool unwanted(uint64_t count) const { return place_ + count <= first_wanted_; }
  void pass_over(uint64_t count);
  /// Deals out the records in memory, in the order of their keys. They stay in memory.
  void deal() { deal(deck_); }
  void forget() { deck_.replace(0, 0); }
  /// Deals out one range in the order of its keys. The range is not read if none of it is wanted.
  void deal(const Ranges& ranges, size_t range);
  /// Forgets the records taken, so that the epoch can be dealt again from its start. What has been sent is then not
  /// wanted.
  void rewind();

  /// Sends what is pending and waits for a permit, if a record of this size is huge. Call it before taking the record
  /// up.
  graph::Permit make_way(uint64_t record_bytes);

  /// The block being filled, for accounts to ride on.
  RecordBlock& block() { return block_; }
  void send();
  void end_epoch();

 private:
  void deal(Deck& deck);

  const ShuffleOptions& options_;
  const RecordPorts& ports_;
  std::function<ScratchFile()> open_file_;
  Random random_;
  Deck deck_;
  std::optional<RangeWriter> writer_;
  RecordBlock block_;
  uint64_t first_wanted_;
  uint64_t place_ = 0;    ///< The next record's place in the epoch's order.
  uint64_t reached_ = 0;  ///< The furthest place before a rewind.
};

}  // namespace flowtrain
