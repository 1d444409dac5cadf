#include "nodes/commands/use/average.h"

#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/text/wording.h"
#include "nodes/formats/saved_model.h"
#include "nodes/store/checkpoints.h"

namespace flowtrain {
namespace {

namespace fs = std::filesystem;

std::vector<Path> newest_of(const std::vector<Path>& runs, int64_t count, FileSystem& file_system) {
  std::vector<Path> folders;
  for (const Path& run : runs) {
    const Checkpoints checkpoints(file_system, run / "checkpoints", 0);
    const std::vector<int64_t> steps = checkpoints.steps();
    if (std::ssize(steps) < count) {
      throw UsageError(
          fmt::format("--last {}: {} has {}.\n  Name a run's output folder, and no more than its checkpoint.keep.",
                      count, run.string(), counted(steps.size(), "checkpoint")));
    }
    for (const int64_t step : std::span(steps).last(count)) folders.push_back(checkpoints.path_of(step));
  }
  return folders;
}

/// What does not show in the tensors' shapes, and yet gives them their meaning.
Fingerprint shape_of(const SavedModel& model) {
  if (model.fingerprint.empty()) {
    throw UsageError(
        fmt::format("{} is not a flowtrain checkpoint.\n  Only those can be averaged.", model.folder.string()));
  }
  gpu::ModelConfig config = model.config;
  if (config.positions != gpu::ModelConfig::Positions::learned) config.length = 0;
  Fingerprint shape = job_keys_of(config);
  std::erase_if(shape, [](const auto& entry) {
    const std::string& key = entry.first;
    return key.ends_with("dropout") || key.starts_with("model.init") || key == "model.negatives";
  });
  return shape;
}

void check_alike(const SavedModel& first, const SavedModel& other) {
  const auto refuse = [&](const std::string& what) {
    throw UsageError(
        fmt::format("{} and {} differ in {}.\n  Average checkpoints of one model, such as those of one run.",
                    first.folder.string(), other.folder.string(), what));
  };
  Fingerprint one = shape_of(first);
  Fingerprint two = shape_of(other);
  Fingerprint both = one;
  both.insert(two.begin(), two.end());
  for (const auto& entry : both) {
    if (one[entry.first] != two[entry.first]) refuse(entry.first);
  }
  if (first.vocabularies.files() != other.vocabularies.files()) refuse("their vocabularies");
  if (first.spec.base.hash != other.spec.base.hash) refuse("the bases of their adapters");
  const auto same = [](const gpu::LazyTensor& a, const gpu::LazyTensor& b) {
    return a.name == b.name && a.shape == b.shape;
  };
  if (!std::ranges::equal(first.weights, other.weights, same)) refuse("the shapes of their weights");
}

/// The weights that a checkpoint of this model holds.
std::vector<gpu::HostTensor> trained_weights(const SavedModel& model) {
  std::vector<gpu::HostTensor> weights;
  for (const gpu::LazyTensor& tensor : model.weights) {
    if (model.config.lora.rank == 0 || is_adapter_tensor(tensor.name)) weights.push_back(tensor.load());
  }
  return weights;
}

/// Returns the first model, and puts the mean in `mean`. It makes each of `folders` the checkpoint that it stands for.
SavedModel mean_of(std::vector<Path>& folders, std::vector<gpu::HostTensor>& mean) {
  SavedModel first = load_saved_model(folders.front());
  shape_of(first);
  mean = trained_weights(first);
  std::vector<std::vector<double>> sums;
  sums.reserve(mean.size());
  for (const gpu::HostTensor& tensor : mean) sums.emplace_back(tensor.values.begin(), tensor.values.end());
  folders.front() = first.folder;
  for (Path& folder : std::span(folders).subspan(1)) {
    const SavedModel other = load_saved_model(folder);
    check_alike(first, other);
    const std::vector<gpu::HostTensor> weights = trained_weights(other);
    for (size_t tensor = 0; tensor < sums.size(); ++tensor) {
      std::ranges::transform(sums[tensor], weights[tensor].values, sums[tensor].begin(), std::plus());
    }
    folder = other.folder;
  }
  for (size_t tensor = 0; tensor < sums.size(); ++tensor) {
    std::ranges::transform(sums[tensor], mean[tensor].values.begin(),
                           [&](double sum) { return static_cast<float>(sum / static_cast<double>(folders.size())); });
  }
  return first;
}

}  // namespace

std::vector<Path> average_checkpoints(const std::vector<Path>& runs, int64_t last, const Path& output,
                                      FileSystem& file_system) {
  Path target = fs::weakly_canonical(fs::absolute(output));
  if (!target.has_filename()) target = target.parent_path();
  const bool exists = fs::exists(target);
  if (exists && !(fs::is_directory(target) && fs::is_empty(target))) {
    throw UsageError(
        fmt::format("--output {}: it exists, and is not an empty folder.\n  Name a new one.", output.string()));
  }
  std::vector<Path> folders;
  SavedModel mean;
  gpu::Snapshot snapshot;
  read_beside_live_runs(runs, [&] {
    folders = last > 0 ? newest_of(runs, last, file_system) : runs;
    mean = mean_of(folders, snapshot.weights);
  });

  // No step and no score is its own.
  const RunState state{.fingerprint = mean.fingerprint,
                       .spec = std::make_shared<const ModelSpec>(mean.spec),
                       .knows_chats = mean.knows_chats};
  std::map<std::string, std::string> files = mean.vocabularies.files();
  if (!mean.job_file.empty()) files["job.toml"] = read_file(mean.job_file, limits::job_bytes);
  // A folder that exists may be a mount point, or someone's working folder, so it is filled and not replaced.
  const Path made = exists ? target / ".average" : target;
  write_checkpoint(file_system, made, state, gpu::lazy(std::move(snapshot)), files);
  if (!exists) return folders;
  const Checkpoint written(made);
  for (const auto& file : written.state().checksums) file_system.rename(made / file.first, target / file.first);
  file_system.rename(made / "state.json", target / "state.json");
  file_system.remove(made);
  file_system.sync(target);
  return folders;
}

}  // namespace flowtrain
