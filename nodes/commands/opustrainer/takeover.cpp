#include "nodes/commands/opustrainer/takeover.h"

#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/job/opustrainer/yaml.h"
#include "nodes/job/refusals.h"
#include "nodes/wiring/wiring.h"

namespace flowtrain::opustrainer {
namespace {

constexpr std::string_view way_out = "Pass --do-not-resume to begin anew.";

/// Where OpusTrainer's reader of a dataset stands.
struct Place {
  uint64_t epoch = 0;
  uint64_t line = 0;

  /// Returns the record's index in the epoch. At an epoch's end, OpusTrainer's reader already counts the next epoch,
  /// but still has the last one's line count.
  uint64_t record(uint64_t length) const { return line < length ? line : 0; }
};

[[noreturn]] void refuse_state(const Setting& value, const std::string& cause) {
  refuse(value, fmt::format("{}.\n  {}", cause, way_out));
}

const Setting& member(const Setting& table, const std::string& key) {
  const Setting* value = table.find(key);
  if (value == nullptr) refuse_state(table, fmt::format("this is not a state of OpusTrainer's: it has no `{}`", key));
  return *value;
}

uint64_t count_in(const Setting& value) {
  if (value.type != Setting::Type::integer || value.integer < 0) refuse_state(value, "this is not a count");
  return value.integer;
}

/// Returns each dataset's place, in the job's order. A dataset that the state lacks is new, and is at its beginning.
std::vector<Place> read_places(const Setting& datasets, const Translation& names, const Job& job) {
  std::vector<Place> places(job.data.size());
  if (datasets.type != Setting::Type::table) refuse_state(datasets, "`datasets` is not a map");
  for (const Setting& entry : datasets.items) {
    if (entry.items.size() != 3) refuse_state(entry, "this is not a dataset's seed, line and epoch");
    if (!names.datasets.contains(entry.key)) {
      refuse_state(entry, fmt::format("the configuration has no dataset {}", toml_string(entry.key)));
    }
    const auto dataset = std::ranges::find(job.data, names.datasets.at(entry.key), &Dataset::name);
    if (dataset != job.data.end())
      places[dataset - job.data.begin()] = {count_in(entry.items[2]), count_in(entry.items[1])};
  }
  return places;
}

Setting read_state(const Path& file) try { return read_yaml(file); } catch (const UsageError& error) {
  throw UsageError(fmt::format("{}\n  {}", error.what(), way_out));
}

}  // namespace

std::optional<PipeState> take_over(const Path& file, const Translation& names, const Job& job, Workspace& workspace) {
  const Setting saved = read_state(file);
  const Setting& stage_name = member(saved, "stage");
  const std::vector<Place> places = read_places(member(saved, "datasets"), names, job);
  const Setting& tracker = member(saved, "epoch_tracker_state");
  const Place stage_start{count_in(member(tracker, "epoch")), count_in(member(tracker, "line"))};
  if (is_null(stage_name)) return std::nullopt;
  const std::string plain = names.stages.contains(stage_name.text) ? names.stages.at(stage_name.text) : "";
  const auto stage = std::ranges::find(job.plan.stages, plain, &Stage::name);
  if (stage == job.plan.stages.end()) {
    refuse_state(stage_name, fmt::format("the configuration has no stage {}", toml_string(stage_name.text)));
  }

  log::info(fmt::format("taking over from OpusTrainer's {}: counting the datasets first", file.string()));
  refuse_second_pass(job, true);
  Preparation counted;
  wire_preparation(job, workspace, false, counted)->graph().run();

  Bookmark place{.stage = static_cast<size_t>(stage - job.plan.stages.begin())};
  for (size_t index = 0; index < places.size(); ++index) {
    const uint64_t length = counted.accounts[index].kept();
    const Place& now = places[index];
    // Only the dataset that ends a stage has its start on record, and no other's matters.
    const Place& start = index == stage->leading && !stage->endless() ? stage_start : now;
    const Bookmark::Lane lane{now.epoch, now.record(length), start.epoch, start.record(length), 0, length};
    if (std::pair(lane.epoch, lane.record) < std::pair(lane.start_epoch, lane.start_record)) {
      refuse_state(tracker,
                   fmt::format("the stage began past where {} now stands, so its `until` or the data has changed",
                               job.data[index].name));
    }
    place.lanes.push_back(lane);
    // The modifiers' random numbers go by this. OpusTrainer has used none of ours.
    if (index == stage->leading) place.epoch = lane.epoch;
  }
  return PipeState{.position = place, .rewound = place, .began = place, .accounts = counted.accounts};
}

}  // namespace flowtrain::opustrainer
