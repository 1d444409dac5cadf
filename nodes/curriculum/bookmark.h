#pragma once

// Bookmarks name places in the mix, so that a resumed run goes on from exactly where it stopped.

#include <cstdint>
#include <optional>
#include <vector>

namespace flowtrain {

/// A place in a job's stream of mixed and modified records, from which the stream goes on exactly. As first made, it is
/// the beginning. Checkpoints store it: see nodes/store/state_json.h.
///
/// An epoch of the stream is one pass over its stage's leading dataset, or what a stage's end leaves of one.
struct Bookmark {
  /// Where one dataset stands. A record goes by its place in the order of the dataset's own epoch.
  struct Lane {
    uint64_t epoch = 0;
    /// The next record. It may be the epoch's length, and then stands for the next epoch's first.
    uint64_t record = 0;
    uint64_t start_epoch = 0;  ///< With `start_record`, where the dataset stood when the stage began.
    uint64_t start_record = 0;
    uint64_t taken = 0;   ///< How many records the dataset has given since the stage began.
    uint64_t length = 0;  ///< How many records an epoch has, or 0 until that is known.
    uint64_t tokens = 0;  ///< In a mix by tokens, how many the dataset has given since the stage began.

    bool operator==(const Lane&) const = default;
  };

  size_t stage = 0;  ///< At a stage's end it is still that stage, so that a later `until` can continue it.
  uint64_t epoch = 0;
  uint64_t position = 0;    ///< How many records the epoch has mixed.
  std::vector<Lane> lanes;  ///< One for each dataset, in the job's order. Those left out are at their beginning.
  // `records` and `bad_alignments` count the stream before `position`, over all epochs.
  uint64_t records = 0;  ///< Records are counted as the modifiers gave them.
  uint64_t bad_alignments = 0;
  /// How many more records, as the modifiers give them from `position` on, lie before this place.
  uint64_t skip = 0;
  // These count from the stage's beginning, and only where the stage counts tokens. See `RecordSize`.
  uint64_t tokens = 0;
  uint64_t batched_tokens = 0;
  uint64_t batched_records = 0;
  uint64_t counted_ahead = 0;  ///< So many of the next records are already in the three counts above.
  /// The stage goes on for so many more records, even if its end has been moved to before them.
  uint64_t owed = 0;

  /// Moves from the end of a stage to the beginning of the next.
  void begin_next_stage() {
    ++stage;
    for (Lane& lane : lanes) lane = {lane.epoch, lane.record, lane.epoch, lane.record, 0, lane.length};
    tokens = batched_tokens = batched_records = counted_ahead = 0;
  }

  /// How many records of the stream lie before it.
  uint64_t records_before() const { return records + skip; }
  bool operator==(const Bookmark&) const = default;
};

/// Gives the Bookmark of each record of a block.
struct Trail {
  Bookmark start;               ///< The place of the block's first record. Its `skip` is 0.
  std::optional<Bookmark> end;  ///< The place after the block, if the block ends an epoch.
  bool ends_stage = false;
  /// For each record dropped for a bad alignment, how many of the block's records come before it.
  std::vector<uint32_t> dropped;

  /// The place before this record, which may be one past the last.
  Bookmark at(uint64_t record) const {
    Bookmark place = start;
    place.skip = record;
    return place;
  }

  /// How many records were dropped for a bad alignment before the place `at(record)`, over all epochs.
  uint64_t bad_alignments_at(uint64_t record) const {
    uint64_t count = start.bad_alignments;
    for (const uint32_t before : dropped) count += before <= record ? 1 : 0;
    return count;
  }
};

}  // namespace flowtrain
