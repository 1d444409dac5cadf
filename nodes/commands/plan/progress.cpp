#include "nodes/commands/plan/progress.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/io/file_system.h"
#include "nodes/common/text/terminal.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/find.h"
#include "nodes/formats/model_info.h"

namespace flowtrain {

constexpr const char* missing_input = "missing";

std::string PlanProgress::hash_of_file(const Path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) return missing_input;
  PlanState::FileHash now{static_cast<uint64_t>(status.st_size),
                          status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec};
  PlanState::FileHash& known = state_.files[repair_utf8(plan_.shown(file))];
  if (known.bytes == now.bytes && known.modified == now.modified && !known.hash.empty()) return known.hash;
  File content(file, File::Mode::read);
  Checksummer hash;
  for (std::string piece; !(piece = content.read(1 << 20)).empty();) hash.add(piece);
  now.hash = to_hex(hash.sum());
  known = now;
  return now.hash;
}

std::string PlanProgress::hash_of_input(const Step::Input& input) try {
  if (input.is_model) return read_model_info(input.pattern).weights_hash;
  if (!input.pattern.starts_with('/')) return {};  // What lies at an address goes by that address.
  std::string hashes;
  for (const Input& file : find_inputs(input.pattern).inputs) {
    if (!file.stream) hashes += hash_of_file(file.path);
  }
  return to_hex(checksum(hashes));
} catch (const UsageError&) {
  return missing_input;
}

PlanState::Origin PlanProgress::origin_of(const Step& step) {
  PlanState::Origin origin{to_hex(checksum(step.settings)), step.until};
  for (const Step::Input& input : step.inputs) {
    const bool is_address = input.pattern.find("://") != std::string::npos;  // It may hold a password.
    if (!is_address) origin.inputs[repair_utf8(plan_.shown(input.pattern))] = hash_of_input(input);
  }
  return origin;
}

std::string PlanProgress::change_of(const Step& step) {
  const PlanState::Origin now = origin_of(step);
  const PlanState::Origin& then = of(step).origin;
  if (now.settings != then.settings)
    return step.kind == Step::Kind::job ? "its job has changed" : "its keys have changed";
  for (const auto& [name, hash] : now.inputs) {
    if (!then.inputs.contains(name) || then.inputs.at(name) != hash)
      return fmt::format("its input {} {}", name, hash == missing_input ? "is gone" : "has changed");
  }
  if (now.until != then.until) return "its train.until has changed";
  for (const Path& output : step.outputs) {
    if (!std::filesystem::exists(output)) return fmt::format("its output {} is gone", plan_.shown(output));
  }
  return {};
}

void PlanProgress::refuse_stale(const std::vector<bool>& excused) {
  std::vector<bool> stale(plan_.steps.size());
  std::string causes;
  std::string flags;
  for (size_t index = 0; index < stale.size(); ++index) {
    const Step& step = plan_.steps[index];
    const std::string change = excused[index] || stale[index] || !is_finished(step) ? "" : change_of(step);
    if (change.empty()) continue;
    causes += fmt::format("step {} is finished, but {}.\n  ", step.name, change);
    flags += " --redo " + step.name;
    stale[index] = true;
    plan_.add_dependents(stale);
  }
  if (causes.empty()) return;
  std::vector<std::string> names;
  for (size_t index = 0; index < stale.size(); ++index) {
    if (stale[index] && !of(plan_.steps[index]).status.empty()) names.push_back(plan_.steps[index].name);
  }
  throw UsageError(fmt::format("{}The stale steps are: {}.\n  Undo the change, or redo them with: flowtrain run {}{}",
                               causes, listed(names), shell_word(plan_.file.string()), flags));
}

void PlanProgress::save() const {
  PlanState begun = state_;
  std::erase_if(begun.steps, [](const auto& entry) { return entry.second.status.empty(); });
  FileSystem().replace(file_, to_json(begun));
}

}  // namespace flowtrain
