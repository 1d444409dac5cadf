#include "nodes/commands/opustrainer/launcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "nodes/commands/feed/piping.h"
#include "nodes/commands/opustrainer/takeover.h"
#include "nodes/common/errors.h"
#include "nodes/common/io/file_system.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/log.h"
#include "nodes/job/revision.h"

namespace flowtrain::opustrainer {
namespace {

constexpr std::string_view anew = "--do-not-resume to begin anew.";

/// Returns the YAML's name for what the job calls `plain`.
std::string own_name(const std::map<std::string, std::string>& names, const std::string& plain) {
  const auto found = std::ranges::find_if(names, [&](const auto& entry) { return entry.second == plain; });
  return found == names.end() ? plain : found->first;
}

int say_finished(const Path& state_file) {
  log::info(fmt::format("already finished, as {} says. Pass {}", state_file.string(), anew));
  return 0;
}

}  // namespace

Launcher::Launcher(const Flags& flags, std::vector<std::string> sets)
    : config_(flags.config), sets_(std::move(sets)), translation_(translate(flags)), job_(load()) {}

Job Launcher::load() const { return load_job({.file = config_, .sets = sets_, .content = translation_.job}); }

PipeState Launcher::read_own_state(const Path& file) {
  PipeState state = read_pipe_state(file, fmt::format("Pass {}", anew));
  if (state.at_beginning()) return {};
  // A run that a release without Moses' detokenizer began must go on with the lines that it would have had.
  const auto names_it = [](const auto& entry) { return entry.second.find(null_detokenizer) != std::string::npos; };
  if (std::ranges::none_of(state.fingerprint, names_it) && remove_null_detokenizers(translation_.job)) {
    log::warning(
        fmt::format("this run began by joining tokens with spaces where custom_detok_src or custom_detok_trg "
                    "is null, and goes on so. For Moses, as in OpusTrainer, pass {}",
                    anew));
    job_ = load();
  }
  keep_earlier_defaults(state.fingerprint, job_);
  const std::string changes = changes_since(state, job_);
  if (changes.empty()) return state;
  throw UsageError(
      fmt::format("the configuration or its data has changed since {} was saved:\n{}  Change it back to "
                  "resume, or pass {}",
                  file.string(), changes, anew));
}

std::string Launcher::to_toml() const {
  // Left out are the defaults that would tie it to this machine, or that only a model uses.
  std::vector<ResolvedKey> keys = job_.resolved;
  std::erase_if(keys, [](const ResolvedKey& key) {
    const auto is_one_of = [](const std::string& name, const Names& names) {
      return std::ranges::count(names, name) > 0;
    };
    if (key.table == "resources") return is_one_of(key.key, {"devices", "threads", "kernels", "timeout"});
    return is_one_of(key.table, {"vocab", "batch", "optimizer"}) ||
           is_one_of(key.table + "." + key.key,
                     {".output", "train.label_smoothing", "train.precision", "checkpoint.keep"});
  });
  return fmt::format("# Translated from {}.\n{}", toml_string(job_.file.string()), flowtrain::to_toml(keys));
}

int Launcher::run(const Path& state_file, bool resume, Interruption& interruption) {
  find_program(job_.pipe->command[0]);
  FileSystem file_system;
  Workspace workspace = temporary_workspace(job_);
  PipeState state;
  if (resume && std::filesystem::exists(state_file)) {
    if (const std::string text = read_file(state_file, limits::state_bytes); text.starts_with('{')) {
      state = read_own_state(state_file);
    } else if (std::optional<PipeState> theirs = take_over(state_file, translation_, job_, workspace)) {
      state = std::move(*theirs);
      const Path copy = state_file.string() + ".opustrainer";
      file_system.replace(copy, text);
      log::info(fmt::format("OpusTrainer cannot read our state, so its own is kept as {}", copy.string()));
    } else {
      return say_finished(state_file);
    }
  }

  Piping piping(job_, workspace, state, interruption,
                {.save = [&] { file_system.replace(state_file, to_json(state)); },
                 .moved = [&] { publish(state); },
                 .passes_sigint_on = false});
  if (piping.already_finished()) return say_finished(state_file);
  publish(state);
  if (!state.at_beginning()) log_position();
  piping.prepare();
  const Piping::End end = piping.run();
  piping.log_profile();
  (end.failed() ? log::error : log::info)(end.summary);
  return end.status;
}

void Launcher::publish(const PipeState& state) {
  const std::lock_guard lock(mutex_);
  position_ = state.position;
  // A length may have been found since the bookmark's block began.
  for (size_t index = 0; index < std::min(position_.lanes.size(), state.accounts.size()); ++index) {
    if (state.accounts[index].whole) position_.lanes[index].length = state.accounts[index].kept();
  }
}

void Launcher::log_position() {
  const std::lock_guard lock(mutex_);
  const Stage& stage = job_.plan.stages[position_.stage];
  log::info("At stage " + own_name(translation_.stages, stage.name));
  position_.lanes.resize(job_.data.size());
  for (size_t index = 0; index < job_.data.size(); ++index) {
    const Bookmark::Lane& lane = position_.lanes[index];
    // Past the bookmark's lanes, the records are each dataset's by its share.
    const uint64_t line = lane.record + std::llround(stage.shares[index] * static_cast<double>(position_.skip));
    const uint64_t length = lane.length > 0 ? lane.length : UINT64_MAX;
    log::info(fmt::format("Dataset {}: overall epochs {:3}.{:010}",
                          own_name(translation_.datasets, job_.data[index].name), lane.epoch + line / length,
                          line % length));
  }
}

}  // namespace flowtrain::opustrainer
