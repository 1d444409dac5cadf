#pragma once

// A fingerprint holds the settings and files that must be the same at a resume. These functions make a job's
// fingerprint, and compare it with a saved one.

#include "nodes/job/job.h"

namespace flowtrain {

/// The key under which the fingerprint of a job with `model.from` has the `weights_hash` of its origin.
inline constexpr const char* origin_weights_key = "model.from's weights";

/// The settings and files that shape the batches and the model. A file goes by its name, its size and a hash of its
/// two ends, so that a corpus may be moved or copied.
Fingerprint fingerprint_of(const Job& job);

/// The part of `fingerprint` that the records in scratch depend on.
Fingerprint data_part_of(Fingerprint fingerprint, const Job& job);

/// A hash of the "valid" sets and the metric, or of the "test" sets. Scores under different ones do not compare.
std::string held_out_fingerprint(const Job& job, const std::string& role);

/// Where a run stands among its stages. The stages other than the current one are free to change.
struct StagePosition {
  size_t stage = 0;
  /// Nothing that was done depends on where the stage ends: no pool of batches is under way.
  bool until_may_change = false;
};

inline StagePosition stage_position_of(const Cursor& cursor) {
  return {cursor.bookmark.stage, cursor.record == 0 && cursor.token == 0 && cursor.batches == 0};
}

/// A line for each thing that differs, a key that only one has included. So a key that a later version adds must stay
/// out of the fingerprint while it has its default.
std::string list_changes(Fingerprint saved, Fingerprint now, const StagePosition& position);
/// Throws UsageError with the lines of `list_changes`, if there are any.
void check_unchanged(Fingerprint saved, Fingerprint now, const StagePosition& position, const Path& output);

}  // namespace flowtrain
