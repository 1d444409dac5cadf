#include "nodes/curriculum/seeker.h"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {

bool judge_alignments(uint64_t kept, uint64_t dropped, bool needs_some) {
  constexpr std::string_view way_out =
      "Check that the third field has links such as 0-0 1-2, between the words as the modifiers split them.";
  if (needs_some && kept == 0)
    throw std::runtime_error(
        fmt::format("no record is left: all {} have a bad_alignment.\n  {}", grouped(dropped), way_out));
  if (5 * dropped <= kept + dropped) return false;
  log::warning(fmt::format("dropped {} of {} for a bad_alignment, which is more than a fifth. {}", grouped(dropped),
                           counted(kept + dropped, "record"), way_out));
  return true;
}

size_t Seeker::add(MixedBlock& block) {
  Trail& trail = block.trail;
  count_alignments(block);
  trail.start.records = std::exchange(records_, records_ + block.records.size());
  trail.start.bad_alignments = std::exchange(bad_alignments_, bad_alignments_ + trail.dropped.size());
  const size_t first = std::min<uint64_t>(skip_, block.records.size());
  skip_ -= first;
  if (trail.end) {
    trail.end->records = records_;
    trail.end->bad_alignments = bad_alignments_;
    skip_ = 0;  // Records remain to be skipped only if the stage's end was lowered.
  }
  return first;
}

void Seeker::count_alignments(const MixedBlock& block) {
  constexpr uint64_t enough_to_judge = 1000;
  if (block.trail.start.position == 0) {
    whole_epoch_ = true;
    epoch_records_ = epoch_drops_ = 0;
  }
  epoch_records_ += block.records.size();
  epoch_drops_ += block.trail.dropped.size();
  const uint64_t all = epoch_records_ + epoch_drops_;
  const bool first_epoch = block.trail.start.epoch == 0;
  const bool none_left =
      block.trail.end && whole_epoch_ && epoch_records_ == 0 && (first_epoch || !block.trail.ends_stage);
  if (none_left || (!warned_ && (all >= enough_to_judge || block.trail.end)))
    warned_ = judge_alignments(epoch_records_, epoch_drops_, none_left);
}

}  // namespace flowtrain
