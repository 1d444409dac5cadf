#include "nodes/formats/saved_model.h"

#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/formats/elmo/files.h"
#include "nodes/formats/hugging_face/import.h"
#include "nodes/formats/marian/import.h"
#include "nodes/formats/peft/adapter.h"
#include "nodes/store/checkpoints.h"

namespace flowtrain {
namespace {

SavedModel load_once(const Path& run, const Path& base);

/// Loads the frozen model of `model`'s adapters, and checks that it is the one that they were trained on.
SavedModel load_base(const SavedModel& model) {
  const ModelSpec::Base& named = model.spec.base;
  const char* way_out = "Name the model that they were trained on, with --base.";
  try {
    if (read_model_info(named.place).spec.model.lora.rank > 0) throw UsageError(named.place + " has adapters itself.");
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{} has only adapters, and their base cannot be read: {}\n  {}", model.folder.string(),
                                 error.what(), way_out));
  }
  SavedModel base = load_once(named.place, {});
  if (named.hash.empty() || hash_of(base.weights) == named.hash) return base;
  throw UsageError(fmt::format("{} has adapters for other weights than those of {}.\n  {}", model.folder.string(),
                               named.place, way_out));
}

SavedModel load_once(const Path& run, const Path& base) {
  const bool is_peft = !base.empty() && std::filesystem::exists(run / "adapter_config.json");
  const ModelInfo info = is_peft ? info_of_peft(std::filesystem::canonical(run), base) : read_model_info(run);
  if (!base.empty() && info.spec.model.lora.rank == 0)
    throw UsageError("--base: " + run.string() + " has no adapters.\n  Leave it out.");

  SavedModel model{.spec = info.spec,
                   .config = info.spec.model,
                   .vocabulary_options = info.vocabularies,

                   .folder = info.folder,
                   .job_file = info.job_file,
                   .fingerprint = info.fingerprint,
                   .knows_chats = info.knows_chats};
  if (model.config.length == 0) model.config.length = info.spec.batch.length;
  if (!base.empty()) model.spec.base.place = base;
  if (info.format == ModelInfo::Format::peft) {
    load_peft(load_base(model), model);
    return model;
  }
  if (info.format == ModelInfo::Format::marian) {
    marian::load(model);
    return model;
  }
  if (info.format != ModelInfo::Format::checkpoint) {
    (info.format == ModelInfo::Format::elmo ? load_elmo : load_hugging_face)(model);
    return model;
  }
  const Checkpoint checkpoint(info.folder);
  // The largest file comes last: once that is open, a live run may remove it.
  model.vocabularies = checkpoint.vocabularies(info.vocabularies);
  model.weights = checkpoint.weights();

  if (model.config.lora.rank > 0) {
    const std::vector<gpu::LazyTensor> frozen = load_base(model).weights;
    model.weights.insert(model.weights.begin(), frozen.begin(), frozen.end());
  }
  model.config.vocabulary = model.vocabularies.target().size();
  if (!model.vocabularies.shared()) model.config.source_vocabulary = model.vocabularies.source().size();
  return model;
}

std::vector<int64_t> steps_of(const std::vector<Path>& runs) {
  FileSystem file_system;
  std::vector<int64_t> steps;
  for (const Path& run : runs) {
    const Path named = run.has_filename() ? run : run.parent_path();
    const Path folder = named.parent_path().filename() == "checkpoints" ? named.parent_path() : named / "checkpoints";
    if (std::filesystem::is_directory(folder))
      std::ranges::copy(Checkpoints(file_system, folder, 0).steps(), std::back_inserter(steps));
  }
  return steps;
}

}  // namespace

void read_beside_live_runs(const std::vector<Path>& runs, const std::function<void()>& read) {
  constexpr int most_tries = 100;
  for (int tries = 1;; ++tries) {
    const std::vector<int64_t> before = steps_of(runs);
    try {
      return read();
    } catch (const std::runtime_error&) {
      if (tries == most_tries || steps_of(runs) == before) throw;
    }
  }
}

gpu::DType SavedModel::stored_type() const {
  const auto is_wide = [](const gpu::LazyTensor& tensor) {
    return tensor.shape.size() == 2 && tensor.type != gpu::DType::bf16 && !is_adapter_tensor(tensor.name);
  };
  return std::ranges::any_of(weights, is_wide) ? gpu::DType::f32 : gpu::DType::bf16;
}

std::string hash_of(const std::vector<gpu::LazyTensor>& weights) {
  uint64_t sum = 0;
  for (const gpu::LazyTensor& tensor : weights) {
    if (is_adapter_tensor(tensor.name)) continue;
    Checksummer hash;
    hash.add(tensor.name);
    tensor.for_each_piece([&](int64_t /*first*/, std::span<float> values) { hash.add(bytes_of(values)); });
    sum += hash.sum();
  }
  return to_hex(sum);
}

SavedModel load_weights_of(const Path& run) {
  SavedModel model;
  read_beside_live_runs({run}, [&] { model = load_once(run, {}); });
  return model;
}

SavedModel load_saved_model(const Path& run, const Path& base) {
  SavedModel model;
  read_beside_live_runs({run}, [&] { model = load_once(run, base); });
  if (model.config.has_source() && model.vocabulary_options.empty())
    throw UsageError(
        fmt::format("{} has no vocabulary beside it.\n  Put its vocab.spm there, or its vocab.yml with source.spm and "
                    "target.spm, or a decoder.yml that names its `vocabs`.",
                    model.folder.string()));
  return model;
}

}  // namespace flowtrain
