#include "nodes/store/checkpoints.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <stdexcept>

#include "graph/drawing.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/io/disk.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/log.h"
#include "nodes/common/version.h"
#include "nodes/store/mapped_weights.h"
#include "nodes/store/safetensors.h"

namespace flowtrain {
namespace {

const std::string model_file = "model.safetensors";
const std::string optimizer_file = "optimizer.safetensors";
const std::string state_file = "state.json";

/// Returns the tensors with reads that throw for a value that is not finite.
std::vector<gpu::LazyTensor> if_finite(std::vector<gpu::LazyTensor> tensors, int64_t step) {
  for (gpu::LazyTensor& tensor : tensors) {
    tensor.read = [read = tensor.read, name = tensor.name, step](int64_t first, std::span<float> values) {
      read(first, values);
      float zero = 0;
#pragma omp simd reduction(+ : zero)
      for (size_t i = 0; i < values.size(); ++i) zero += values[i] * 0;  // NOLINT(modernize-loop-convert)
      if (zero == 0) return;
      throw std::runtime_error(fmt::format(
          "{} is not finite after step {}, so that step is not saved.\n  Lower optimizer.rate, or set optimizer.clip.",
          name, step));
    };
  }
  return tensors;
}

}  // namespace

Checkpoint::Checkpoint(Path folder) : folder_(std::move(folder)) {
  if (!std::filesystem::exists(folder_ / state_file)) fail(state_file, "is missing");
  if (std::filesystem::file_size(folder_ / state_file) > limits::state_bytes)
    fail(state_file, fmt::format("is larger than {} MiB, which is the limit", limits::state_bytes >> 20));
  std::string content = read_file(folder_ / state_file, limits::state_bytes);
  try {
    state_ = parse_state(std::move(content));
  } catch (const LaterFormat& error) {
    throw std::runtime_error(fmt::format("{} {}", (folder_ / state_file).string(), error.what()));
  } catch (const std::runtime_error& error) {
    fail(state_file, error.what());
  }
}

void Checkpoint::verify() {
  for (const auto& file : state_.checksums) check(file.first);
  verified_ = true;
}

std::vector<gpu::LazyTensor> Checkpoint::weights() const { return tensors(model_file); }

gpu::LazySnapshot Checkpoint::snapshot() const { return {weights(), tensors(optimizer_file), state_.updates}; }

Vocabularies Checkpoint::vocabularies(std::span<const VocabularyOptions> options) const {
  std::vector<std::string> names;
  for (const auto& [name, sum] : state_.checksums) {
    if (name.starts_with("vocab.") || holds_conventions(name)) check(names.emplace_back(name));
  }
  for (const VocabularyOptions& one : options) {
    if (std::ranges::count(names, one.key(), [](const Path& name) { return name.stem().string(); }) == 0)
      fail(state_file, "names no file for " + one.key());
  }
  return load_stored_vocabularies(options, folder_, names);
}

void Checkpoint::check(const std::string& name) const {
  const auto expected = state_.checksums.find(name);
  if (expected == state_.checksums.end() || !std::filesystem::exists(folder_ / name)) fail(name, "is missing");
  if (verified_) return;
  File file(folder_ / name, File::Mode::read);
  Checksummer content;
  for (std::string piece; !(piece = file.read(1 << 20)).empty();) content.add(piece);
  if (content.sum() != expected->second) fail(name, "is damaged: its checksum is wrong");
}

std::vector<gpu::LazyTensor> Checkpoint::tensors(const std::string& name) const {
  check(name);
  try {
    std::vector<gpu::LazyTensor> tensors = open_safetensors(folder_ / name).tensors;
    // They must not be mapped: a live run may remove the file, which on NFS takes its pages away.
    for (gpu::LazyTensor& tensor : tensors)
      tensor.read = gpu::LazyTensor::Read(tensor.read.target<ReadFromFile>()->read);
    return tensors;
  } catch (const std::runtime_error& error) {
    fail(name, error.what());
  }
}

void Checkpoint::fail(const std::string& name, const std::string& cause) const {
  const bool gone = !std::filesystem::exists(folder_);
  throw DamagedCheckpoint(
      fmt::format("{} {}.\n  {}.", (folder_ / name).string(), cause,
                  gone ? "A live run removes its older checkpoints: name the run's folder, or a copy of a checkpoint"
                       : "Restore it from a copy, or take another checkpoint"));
}

std::optional<Checkpoint> Checkpoints::newest_whole(std::vector<int64_t>& damaged) const {
  for (std::vector<int64_t> saved = steps(); !saved.empty(); saved.pop_back()) {
    try {
      Checkpoint checkpoint(path_of(saved.back()));
      checkpoint.verify();
      return checkpoint;
    } catch (const DamagedCheckpoint& error) {
      const std::string_view cause = error.what();
      if (saved.size() == 1) {
        throw DamagedCheckpoint(fmt::format("{}\n  Restore it from a copy, or begin anew with --restart.",
                                            cause.substr(0, cause.find('\n'))));
      }
      log::warning(
          fmt::format("{} FALLING BACK to step {}.", cause.substr(0, cause.find('\n')), saved[saved.size() - 2]));
      damaged.push_back(saved.back());
    }
  }
  return std::nullopt;
}

std::optional<Checkpoint> Checkpoints::newest_readable() const {
  for (std::vector<int64_t> saved = steps(); !saved.empty(); saved.pop_back()) {
    try {
      return Checkpoint(path_of(saved.back()));
    } catch (const DamagedCheckpoint&) {
      continue;
    }
  }
  return std::nullopt;
}

void Checkpoints::set_aside(int64_t step, const std::string& fault) {
  Path target = folder_ / (fault + "-" + path_of(step).filename().string());
  while (std::filesystem::exists(target)) target += "-again";
  file_system_.rename(path_of(step), target);
  file_system_.sync(folder_);
  log::warning(fmt::format("the checkpoint of step {} {} {}, and is now {}; its steps are trained again", step,
                           fault == "damaged" ? "is" : "has", fault, target.string()));
}

void Checkpoints::require_room(uint64_t bytes) const {
  const uint64_t free = disk_of(folder_).free_bytes;
  // The newest are joined by the best, and by one that is being written.
  const uint64_t to_come = std::max<int64_t>(1, keep_ + 2 - std::ssize(steps()));
  if (free / to_come >= bytes) return;
  const std::string lack = fmt::format("a checkpoint takes {}, and {} has only {} free", graph::format_bytes(bytes),
                                       folder_.parent_path().string(), graph::format_bytes(free));
  if (free < bytes)
    throw std::runtime_error(lack + ".\n  Make room there, or choose another folder with --set output=DIR.");
  log::warning(
      fmt::format("{}, where {} more may be needed at once. Make room, or lower checkpoint.keep.", lack, to_come));
}

void write_checkpoint(FileSystem& file_system, const Path& folder, const RunState& state,
                      const gpu::LazySnapshot& snapshot, const std::map<std::string, std::string>& files) {
  const Path draft = aside(folder);
  StoredState stored{.run = state, .updates = snapshot.updates};
  const auto write = [&](const std::string& name, const Content& content) {
    Checksummer written;
    file_system.write(draft / name, [&](const Emit& emit) {
      content([&](std::string_view piece) {
        written.add(piece);
        emit(piece);
      });
    });
    file_system.sync(draft / name);
    stored.checksums[name] = written.sum();
  };
  const auto write_text = [&](const std::string& name, std::string_view text) {
    write(name, [&](const Emit& emit) { emit(text); });
  };
  try {
    file_system.remove(draft);
    file_system.make_folder(draft);
    write(model_file, safetensors_content(if_finite(snapshot.weights, state.progress.steps)));
    write(optimizer_file, safetensors_content(if_finite(snapshot.optimizer, state.progress.steps)));
    for (const auto& [name, content] : files) write_text(name, content);
    write_text(state_file, to_json(stored));
    file_system.sync(draft);
    file_system.rename(draft, folder);
  } catch (const std::exception&) {
    std::error_code ignored;  // The first failure is the one to pass on.
    std::filesystem::remove_all(draft, ignored);
    throw;
  }
  file_system.sync(folder.parent_path());
}

void Checkpoints::save(const RunState& state, const gpu::LazySnapshot& snapshot, const Vocabularies& vocabularies) {
  write_checkpoint(file_system_, path_of(state.progress.steps), state, snapshot, vocabularies.files());
  file_system_.sync(folder_.parent_path());  // The first save made the folder itself.
  tidy(state);
}

void Checkpoints::replace_state(const RunState& state) {
  const Path folder = path_of(state.progress.steps);
  StoredState stored = Checkpoint(folder).state();
  stored.run = state;
  file_system_.replace(folder / state_file, to_json(stored));
  tidy(state);
}

void Checkpoints::tidy(const RunState& state) {
  const int64_t best = state.best_step != 0 ? state.best_step : state.progress.steps;
  for (const auto& link : {std::pair("last", state.progress.steps), std::pair("best", best)})
    links_.attempt([&] { file_system_.replace_link(folder_ / link.first, path_of(link.second).filename()); });

  pruning_.attempt([&] {
    file_system_.sync(folder_);  // No link may outlast what it names.
    for (const std::string& name : names()) {
      if (name.starts_with(".step-") && name.ends_with(".partial")) file_system_.remove(folder_ / name);
    }
    const std::vector<int64_t> saved = steps();
    for (int64_t index = 0; index < std::ssize(saved) - keep_; ++index) {
      if (saved[index] == best || saved[index] == state.flat_step) continue;
      const Path old = path_of(saved[index]);
      file_system_.rename(old, aside(old));
      file_system_.remove(aside(old));
    }
  });
}

std::vector<std::string> Checkpoints::names() const {
  std::vector<std::string> found;
  if (!std::filesystem::exists(folder_)) return found;
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) found.push_back(entry.path().filename());
  return found;
}

std::vector<int64_t> Checkpoints::steps() const {
  std::vector<int64_t> found;
  for (const std::string& name : names()) {
    int64_t step = 0;
    std::from_chars(name.data() + name.find('-') + 1, name.data() + name.size(), step);
    if (step > 0 && path_of(step).filename() == name) found.push_back(step);
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace flowtrain
