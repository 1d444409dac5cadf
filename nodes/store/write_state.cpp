#include "nodes/store/write_state.h"

#include <fmt/core.h>

#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/version.h"
#include "nodes/store/sealed_json.h"
#include "nodes/store/state_json.h"

namespace flowtrain {

// These member names are the stored format. A field that is added later must have a default.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FramePlace, first_fill, frames, hash)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WrittenFile, path, records, bytes, modified)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WriteState::Target, place, files, bytes, records, crc)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WriteState, fingerprint, datasets_done, accounts, targets, flattened, found, seconds)

constexpr int write_state_version = 1;

std::string to_json(const WriteState& state) {
  nlohmann::json json = state;
  if (state.cut > 0) json["cut"] = state.cut;
  if (state.ranks > 1) json["ranks"] = state.ranks;
  return seal(std::move(json), write_state_version);
}

WriteState parse_write_state(std::string text) {
  const nlohmann::json json = unseal(std::move(text), write_state_version);
  auto state = json.get<WriteState>();
  state.cut = json.value("cut", uint64_t{0});
  state.ranks = json.value("ranks", 1);
  return state;
}

WriteState read_write_state(const Path& file, const std::string& way_out) {
  std::string text = read_file(file, limits::state_bytes);
  try {
    return parse_write_state(std::move(text));
  } catch (const LaterFormat& error) {
    throw std::runtime_error(fmt::format("{} {}", file.string(), error.what()));
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(fmt::format("{} is damaged: {}.\n  {}", file.string(), error.what(), way_out));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{} {}.\n  {}", file.string(), error.what(), way_out));
  }
}

}  // namespace flowtrain
