#include "nodes/formats/model_info.h"

#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/text/utf8.h"
#include "nodes/formats/elmo/files.h"
#include "nodes/formats/hugging_face/cache.h"
#include "nodes/formats/hugging_face/import.h"
#include "nodes/formats/marian/import.h"
#include "nodes/formats/peft/adapter.h"
#include "nodes/store/checkpoints.h"
#include "nodes/store/saved_revision.h"

namespace flowtrain {
namespace {

bool has(const Path& folder, const Path& name) {
  std::error_code ignored;
  return std::filesystem::exists(folder / name, ignored);
}

bool is_checkpoint(const Path& folder) { return has(folder, "state.json") || has(folder, "optimizer.safetensors"); }

Path job_file_of(const Path& checkpoint) {
  // An average has no run around it, and keeps the job itself.
  const bool in_run = checkpoint.parent_path().filename() == "checkpoints" && !has(checkpoint, "job.toml");
  const Path output = in_run ? checkpoint.parent_path().parent_path() : checkpoint;
  for (const char* name : {"job.resolved.toml", "job.toml"}) {
    if (has(output, name)) return output / name;
  }
  return {};
}

VocabularyOptions::Kind vocabulary_kind(const std::string& value) {
  const auto& names = VocabularyOptions::kind_names;
  const auto* const found = std::ranges::find(names, value, toml_string);
  return static_cast<VocabularyOptions::Kind>(found == names.end() ? 0 : found - names.begin());
}

ModelInfo info_of_checkpoint(const Path& folder) {
  const StoredState state = Checkpoint(folder).state();
  if (!state.run.spec) throw UsageError(folder.string() + " holds no model.\n  Name the checkpoint of a [model].");
  ModelInfo info{.folder = folder,
                 .job_file = job_file_of(folder),
                 .spec = *state.run.spec,
                 .fingerprint = state.run.fingerprint,
                 .knows_chats = state.run.knows_chats};
  for (const auto& [key, value] : with_earlier_defaults(state.run.fingerprint)) {
    if (key.starts_with("vocab.")) info.vocabulary_keys[key] = value;
  }
  for (const VocabularySide side : {VocabularySide::both, VocabularySide::source, VocabularySide::target}) {
    VocabularyOptions options{.side = side, .origin = VocabularyOptions::Origin::checkpoint};
    const auto kind = info.vocabulary_keys.find(options.key() + ".kind");
    if (kind == info.vocabulary_keys.end()) continue;
    options.kind = vocabulary_kind(kind->second);
    for (const auto& [name, sum] : state.checksums) {
      if (Path(name).stem() == options.key()) options.file = folder / name;
    }
    info.vocabularies.push_back(options);
  }
  for (const auto& [name, sum] : state.checksums) {
    if (name == "model.safetensors") info.weights_hash = to_hex(sum);
  }
  return info;
}

}  // namespace

Path linked_checkpoint(const Path& output, const std::string& link) {
  const Path folder = output / "checkpoints";
  if (is_checkpoint(folder / link)) return folder / link;
  FileSystem file_system;
  const Checkpoints checkpoints(file_system, folder, 0);
  const std::optional<Checkpoint> newest = checkpoints.newest_readable();
  // The error for one that cannot be read says the most.
  if (!newest) return checkpoints.steps().empty() ? Path() : checkpoints.path_of(checkpoints.steps().back());
  const int64_t best = newest->state().run.best_step;
  return link == "last" || best == 0 ? newest->folder() : checkpoints.path_of(best);
}

ModelInfo read_model_info(const Path& run, bool only_config) {
  if (hugging_face::names_cached_model(run)) return read_model_info(hugging_face::find_in_cache(run), only_config);
  const auto refuse = [&](const char* cause, const char* way_out) {
    return UsageError(fmt::format("{} {}.\n  {}.", run.string(), cause, way_out));
  };
  const char* name_one =
      "Name a run's output folder, one checkpoint's folder, a folder of Hugging Face or ELMo files, or Marian's .npz";
  const Path named = run.has_filename() ? run : run.parent_path();
  const bool names_link =
      (named.filename() == "best" || named.filename() == "last") && named.parent_path().filename() == "checkpoints";
  const Path linked = names_link ? linked_checkpoint(named.parent_path().parent_path(), named.filename())
                                 : linked_checkpoint(run, "best");
  for (const Path& folder : {linked, run}) {
    if (!folder.empty() && is_checkpoint(folder)) return info_of_checkpoint(std::filesystem::canonical(folder));
  }
  if (!has({}, run))
    throw refuse("does not exist",
                 (std::string(name_one) + ". For a model in the local cache, write hf:OWNER/NAME").c_str());
  const Path npz = has(run, "config.json") ? Path() : marian::find_model(run);
  // The vocabulary lies beside the name that was given, even where that is a link.
  if (!npz.empty())
    return marian::info_of(std::filesystem::canonical(std::filesystem::absolute(npz).parent_path()) / npz.filename());
  if (!has(run, ".")) throw refuse("is a file", name_one);
  if (has(run, "config.json") && has(run, "model.bin")) {
    throw refuse("is a CTranslate2 model, which flowtrain writes but does not read", name_one);
  }
  if (has(run, "adapter_config.json")) return info_of_peft(std::filesystem::canonical(run));
  if (has(run, "config.json")) return info_of_hugging_face(std::filesystem::canonical(run), only_config);
  if (has_elmo_files(run)) return info_of_elmo(std::filesystem::canonical(run));
  if (!linked.empty()) throw refuse("has lost its best checkpoint", "Name another folder in its checkpoints/");
  if (has(run, "checkpoints/pipe.json"))
    throw refuse("is the run of a [pipe], whose trainer keeps the model", name_one);
  if (has(run, "train.log") || has(run, "checkpoints")) throw refuse("has no checkpoint yet", "Let the run save one");
  throw refuse("holds no model", name_one);
}

}  // namespace flowtrain
