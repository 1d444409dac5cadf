#include "nodes/store/plan_state.h"

#include <fmt/core.h>

#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/version.h"
#include "nodes/store/sealed_json.h"

namespace flowtrain {

// These member names are the stored format. A field that is added later must have a default.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlanState::Origin, settings, until, inputs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlanState::Step, status, origin, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlanState::FileHash, bytes, modified, hash)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlanState, steps, files)

constexpr int plan_state_version = 1;

std::string to_json(const PlanState& state) { return seal(nlohmann::json(state), plan_state_version); }

PlanState read_plan_state(const Path& file) {
  if (!std::filesystem::exists(file)) return {};
  std::string text = read_file(file, limits::state_bytes);
  constexpr const char* way_out = "Remove it. Finished jobs are then passed over as before, and commands run again.";
  try {
    return unseal(std::move(text), plan_state_version).get<PlanState>();
  } catch (const LaterFormat& error) {
    throw std::runtime_error(fmt::format("{} {}", file.string(), error.what()));
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(fmt::format("{} is damaged: {}.\n  {}", file.string(), error.what(), way_out));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{} {}.\n  {}", file.string(), error.what(), way_out));
  }
}

}  // namespace flowtrain
