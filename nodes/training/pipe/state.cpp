#include "nodes/training/pipe/state.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "nodes/common/checksum.h"
#include "nodes/training/state_json.h"

namespace flowtrain {

using Json = nlohmann::json;

// These member names are the stored format. A field that is added later must have a default.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PipeState, fingerprint, position, rewound, began, accounts, bad_alignments, seconds,
                                   finished, until, metrics_bytes)

namespace {

constexpr int format_version = 1;

/// The file's checksum is of its text with these digits in the checksum's place.
const std::string blank_checksum = to_hex(0);
constexpr std::string_view checksum_key = "\n \"checksum\": \"";

}  // namespace

bool PipeState::at_beginning() const {
  const auto unread = [](const Bookmark::Lane& lane) { return lane.epoch == 0 && lane.record == 0; };
  return records_before(position) == 0 && std::ranges::all_of(position.lanes, unread);
}

uint64_t PipeState::next_record(uint64_t rewind) const {
  const uint64_t read = records_before(position);
  return finished ? read : read - std::min(rewind, read - records_before(began));
}

const Bookmark& PipeState::seek_point(uint64_t rewind) const {
  const uint64_t next = next_record(rewind);
  return records_before(position) == next ? position : records_before(rewound) <= next ? rewound : began;
}

std::string to_json(const PipeState& state) {
  Json json = state;
  json["format"] = format_version;
  json["records"] = records_before(state.position);
  json["checksum"] = blank_checksum;
  std::string text = json.dump(1) + "\n";
  return text.replace(text.find(checksum_key) + checksum_key.size(), blank_checksum.size(), to_hex(checksum(text)));
}

PipeState read_pipe_state(const Path& file, const std::string& way_out) {
  const auto refusal = [&](const std::string& cause) {
    return std::runtime_error(fmt::format("{} {}.\n  {}", file.string(), cause, way_out));
  };
  std::string text = read_file(file);
  try {
    const Json json = Json::parse(text);
    if (json.at("format") > format_version) throw refusal("was written by a later version of flowtrain");
    const size_t key = text.find(checksum_key);
    if (key != std::string::npos) text.replace(key + checksum_key.size(), blank_checksum.size(), blank_checksum);
    if (json.at("checksum") != to_hex(checksum(text))) throw refusal("is damaged: its checksum is wrong");
    return json.get<PipeState>();
  } catch (const Json::exception& error) {
    throw refusal(std::string("is damaged: ") + error.what());
  }
}

}  // namespace flowtrain
