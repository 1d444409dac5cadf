#include "nodes/curriculum/stage.h"

#include <algorithm>

namespace flowtrain {
namespace {

uint64_t whole_passes(const Bookmark::Lane& lane) {
  return lane.epoch - lane.start_epoch - (lane.record < lane.start_record ? 1 : 0);
}

}  // namespace

bool Stage::over(const Bookmark& place) const {
  if (place.owed > 0) return false;
  if (tokens != UINT64_MAX) return place.tokens >= tokens;
  if (steps != UINT64_MAX)
    return place.batched_tokens / tokens_a_step >= steps || place.batched_records / sequences_a_step >= steps;
  uint64_t taken = 0;
  for (const Bookmark::Lane& lane : place.lanes) taken += lane.taken;
  if (records != UINT64_MAX) return taken >= records;
  if (leading >= place.lanes.size()) return false;
  const Bookmark::Lane& lane = place.lanes[leading];
  return splits_epochs() ? lane.length > 0 && lane.taken >= records_in(epochs, lane.length)
                         : static_cast<double>(whole_passes(lane)) >= epochs;
}

bool ends_curriculum(const std::vector<Stage>& stages, const Bookmark& place) {
  return place.stage + 1 == stages.size() && place.position == 0 && stages.back().over(place);
}

uint64_t records_in(double epochs, uint64_t length) {
  // The factor just below 1 cancels rounding error, so that 0.07 of 100 records is 7.
  const double records = std::ceil(epochs * static_cast<double>(length) * (1 - 1e-15));
  return static_cast<uint64_t>(std::clamp(records, 1.0, 1e18));
}

uint64_t epochs_needed(const std::vector<Stage>& stages, const Bookmark& place, size_t dataset, uint64_t end) {
  const Bookmark::Lane lane = dataset < place.lanes.size() ? place.lanes[dataset] : Bookmark::Lane{};
  double passes = 0;
  for (size_t index = place.stage; index < stages.size(); ++index) {
    const Stage& stage = stages[index];
    if (stage.shares[dataset] == 0 || (index == place.stage && stage.over(place))) continue;
    if (stage.leading != dataset) return UINT64_MAX;
    passes += std::ceil(stage.epochs) - (index == place.stage ? static_cast<double>(whole_passes(lane)) : 0);
  }
  // No epoch of the stream takes more than a pass. Passes that begin inside an epoch reach into one more.
  if (end != UINT64_MAX) passes = std::min(passes, static_cast<double>(end - std::min(end, place.epoch)));
  if (passes >= 1e18) return UINT64_MAX;
  const bool aligned = stages.size() == 1 ? lane.start_record == 0 : lane.record == 0 && lane.start_record == 0;
  return lane.epoch + static_cast<uint64_t>(passes) + (passes == 0 || aligned ? 0 : 1);
}

}  // namespace flowtrain
