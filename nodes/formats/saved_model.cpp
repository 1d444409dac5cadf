#include "nodes/formats/saved_model.h"

#include "nodes/formats/elmo/files.h"
#include "nodes/formats/hugging_face/import.h"
#include "nodes/store/checkpoints.h"

namespace flowtrain {
namespace {

SavedModel load_once(const Path& run) {
  const ModelInfo info = read_model_info(run);

  SavedModel model{.spec = info.spec,
                   .config = info.spec.model,
                   .vocabulary_options = info.vocabularies,

                   .folder = info.folder,
                   .job_file = info.job_file,
                   .fingerprint = info.fingerprint};
  if (model.config.length == 0) model.config.length = info.spec.batch.length;
  if (info.format != ModelInfo::Format::checkpoint) {
    (info.format == ModelInfo::Format::elmo ? load_elmo : load_hugging_face)(model);
    return model;
  }
  const Checkpoint checkpoint(info.folder);
  // The largest file comes last: once that is open, a live run may remove it.
  model.vocabularies = checkpoint.vocabularies(info.vocabularies);
  model.weights = checkpoint.weights();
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

SavedModel load_saved_model(const Path& run) {
  SavedModel model;
  read_beside_live_runs({run}, [&] { model = load_once(run); });
  return model;
}

}  // namespace flowtrain
