#pragma once

// The in-order pass over the modified mix, which finds where a resume begins and checks for bad alignments.

#include "nodes/curriculum/mixer.h"

namespace flowtrain {

/// Warns if more than a fifth of the records were dropped for a bad alignment, and returns whether it did. With
/// `needs_some`, it throws if all were.
bool judge_alignments(uint64_t kept, uint64_t dropped, bool needs_some);

/// Finds where a resumed stream begins, and keeps the running counts of records and of bad alignments. It must be given
/// the mixed and modified blocks in order.
class Seeker {
 public:
  explicit Seeker(const Bookmark& start)
      : skip_(start.skip), records_(start.records), bad_alignments_(start.bad_alignments) {}

  /// Fills in the counts of the block's trail, and returns how many of its records lie before the start.
  /// Warns of bad alignments, and throws at the end of a pass in which no record had a good one.
  size_t add(MixedBlock& block);

 private:
  void count_alignments(const MixedBlock& block);

  uint64_t skip_;
  uint64_t records_;
  uint64_t bad_alignments_;
  uint64_t epoch_records_ = 0;  ///< How many records it has seen of the current epoch.
  uint64_t epoch_drops_ = 0;
  bool whole_epoch_ = false;  ///< Whether it has seen the current epoch from its beginning.
  bool warned_ = false;
};

}  // namespace flowtrain
