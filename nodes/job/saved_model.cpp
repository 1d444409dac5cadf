#include "nodes/formats/saved_model.h"

#include "nodes/formats/elmo/files.h"
#include "nodes/formats/hugging_face/import.h"
#include "nodes/job/tables/tables.h"
#include "nodes/store/checkpoints.h"

namespace flowtrain {
namespace {

/// A job with only the outline's `[model]` and `[batch]`, read as any job's are.
Job job_of(const Outline& outline) {
  auto keys = outline.keys;
  std::erase_if(keys,
                [](const auto& key) { return key.first.starts_with("vocab") || key.first.starts_with("model.from"); });
  Job job;
  Section top(make_settings(keys, outline.folder.string()), "", {{"model", "batch"}}, job.resolved);
  read_model(top, job);
  read_batching(top, job);
  return job;
}

SavedModel load_once(const Path& run) {
  const Outline outline = read_outline(run);
  const Job job = job_of(outline);
  SavedModel model{.config = job.model.value(),
                   .vocabulary_options = outline.vocabularies,
                   .batch = job.batch,
                   .folder = outline.folder,
                   .job_file = outline.job_file,
                   .fingerprint = outline.fingerprint};
  if (model.config.length == 0) model.config.length = model.batch.length;
  if (outline.format != Outline::Format::checkpoint) {
    (outline.format == Outline::Format::elmo ? load_elmo : load_hugging_face)(model);
    return model;
  }
  const Checkpoint checkpoint(outline.folder);
  // The largest file comes last: once that is open, a live run may remove it.
  model.vocabularies = checkpoint.vocabularies(outline.vocabularies);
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
