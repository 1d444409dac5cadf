#pragma once

#include "nodes/curriculum/mixer.h"

namespace flowtrain {

/// Warns if more than a fifth of the records were dropped for a bad alignment, and returns whether it did. With
/// `needs_some`, it throws if all were.
bool judge_alignments(uint64_t kept, uint64_t dropped, bool needs_some);

/// For the node that reads the mixed and modified blocks, in order: finds where in them a resumed stream begins, and
/// counts what only that order can.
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
  uint64_t epoch_records_ = 0;  ///< As far as it has seen the epoch.
  uint64_t epoch_drops_ = 0;
  bool whole_epoch_ = false;  ///< That is from its beginning.
  bool warned_ = false;
};

}  // namespace flowtrain
