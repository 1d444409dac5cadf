#include "nodes/pipe/state.h"

#include <fmt/core.h>

#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/version.h"
#include "nodes/store/sealed_json.h"
#include "nodes/store/state_json.h"

namespace flowtrain {

using Json = nlohmann::json;

// These member names are the stored format. A field that is added later must have a default.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PipeState, fingerprint, position, rewound, began, accounts, bad_alignments, seconds,
                                   finished, until, metrics_bytes)

namespace {

constexpr int format_version = 1;

}  // namespace

bool PipeState::at_beginning() const {
  const auto unread = [](const Bookmark::Lane& lane) { return lane.epoch == 0 && lane.record == 0; };
  return position.records_before() == 0 && std::ranges::all_of(position.lanes, unread);
}

uint64_t PipeState::next_record(uint64_t rewind) const {
  const uint64_t read = position.records_before();
  return finished ? read : read - std::min(rewind, read - began.records_before());
}

const Bookmark& PipeState::seek_point(uint64_t rewind) const {
  const uint64_t next = next_record(rewind);
  return position.records_before() == next ? position : rewound.records_before() <= next ? rewound : began;
}

std::string to_json(const PipeState& state) {
  Json json = state;
  json["records"] = state.position.records_before();
  return seal(std::move(json), format_version);
}

PipeState parse_pipe_state(std::string json) try {
  return unseal(std::move(json), format_version).get<PipeState>();
} catch (const Json::exception& error) {
  throw std::runtime_error(std::string("is damaged: ") + error.what());
}

PipeState read_pipe_state(const Path& file, const std::string& way_out) {
  std::string text = read_file(file, limits::state_bytes);
  try {
    return parse_pipe_state(std::move(text));
  } catch (const LaterFormat& error) {
    throw std::runtime_error(fmt::format("{} {}", file.string(), error.what()));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{} {}.\n  {}", file.string(), error.what(), way_out));
  }
}

}  // namespace flowtrain
