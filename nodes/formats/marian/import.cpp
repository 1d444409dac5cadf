#include "nodes/formats/marian/import.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/side.h"
#include "nodes/formats/marian/npz.h"
#include "nodes/formats/marian/options.h"
#include "nodes/formats/marian/tensors.h"
#include "nodes/vocabulary/mapped/files.h"

namespace flowtrain::marian {
namespace {

namespace fs = std::filesystem;

/// The one file in the folder whose name passes the test. Empty if there are none or several.
template <class Test>
Path only_file_in(const Path& folder, const Test& passes) {
  std::vector<Path> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && passes(name)) files.push_back(entry.path());
  }
  return files.size() == 1 ? files[0] : Path();
}

/// The two `vocabs` of a decoder's config, or none. Marian wrote their paths on the machine that trained the model.
std::vector<Path> vocabularies_named_in(const Path& config) try {
  if (!fs::is_regular_file(config)) return {};
  std::vector<Path> files;
  const YAML::Node settings = YAML::Load(read_file(config, limits::yaml_bytes));
  for (const YAML::Node& item : settings["vocabs"]) {
    const Path named = config.parent_path() / item.as<std::string>();
    const Path beside = config.parent_path() / named.filename();
    if (fs::is_regular_file(named) || fs::is_regular_file(beside))
      files.push_back(fs::is_regular_file(named) ? named : beside);
  }
  return files.size() == 2 ? files : std::vector<Path>();
} catch (const YAML::Exception& error) {
  throw std::runtime_error(
      fmt::format("{} is no config of Marian's decoder: {}.\n  Mend it, or move it away.", config.string(), error.msg));
}

/// The source's file and the target's, or none.
std::vector<Path> find_vocabularies(const Path& model) {
  const Path folder = model.parent_path();
  for (const Path& config : {Path(model.string() + ".decoder.yml"), folder / "decoder.yml"}) {
    if (std::vector<Path> files = vocabularies_named_in(config); !files.empty()) return files;
  }
  const auto is_list = [](const std::string& name) {
    return is_yaml_name(name) && name.find("vocab") != std::string::npos;
  };
  const auto is_pieces = [](const std::string& name) { return name.ends_with(".spm"); };
  for (const Path& file : {folder / "vocab.spm", only_file_in(folder, is_list), only_file_in(folder, is_pieces)}) {
    if (fs::is_regular_file(file)) return {file, file};
  }
  return {};
}

}  // namespace

Path find_model(const Path& run) {
  if (fs::is_regular_file(run)) return run.extension() == ".npz" ? run : Path();
  if (fs::is_regular_file(run / "model.npz")) return run / "model.npz";
  return only_file_in(
      run, [](const std::string& name) { return name.ends_with(".npz") && !name.ends_with(".optimizer.npz"); });
}

ModelInfo info_of(const Path& file) {
  ModelInfo info{.folder = file,
                 .format = ModelInfo::Format::marian,
                 .spec = {read_options(read_npz(file, false).options, file), {.tokens = 4096, .length = 512}},
                 .weights_hash = to_hex(checksum(describe_file(file)))};
  info.has_two_vocabularies = std::exchange(info.spec.model.source_vocabulary, 0) != 0;
  info.spec.model.vocabulary = 0;
  const std::vector<Path> files = find_vocabularies(file);
  if (files.empty()) return info;
  if (!info.has_two_vocabularies &&
      read_file(files[0], limits::vocabulary_bytes) != read_file(files[1], limits::vocabulary_bytes))
    throw UsageError(fmt::format(
        "{} has one embedding for both sides, but {} and {} differ.\n  Name the vocabulary that it was trained with.",
        file.string(), files[0].string(), files[1].string()));
  const auto add = [&](const Path& vocabulary, VocabularySide side) {
    using Kind = VocabularyOptions::Kind;
    const Kind kind =
        is_yaml_name(vocabulary.native()) || vocabulary.extension() == ".json" ? Kind::mapped : Kind::sentencepiece;
    const VocabularyOptions& options =
        info.vocabularies.emplace_back(VocabularyOptions{.kind = kind, .file = vocabulary, .side = side});
    info.vocabulary_keys[options.key() + ".kind"] =
        toml_string(VocabularyOptions::kind_names.at(static_cast<size_t>(kind)));
  };
  if (info.has_two_vocabularies) add(files[0], VocabularySide::source);
  add(files[1], info.has_two_vocabularies ? VocabularySide::target : VocabularySide::both);
  return info;
}

void load(SavedModel& model) {
  Npz npz = read_npz(model.folder, true);
  const gpu::ModelConfig sizes = read_options(npz.options, model.folder);
  model.config.vocabulary = sizes.vocabulary;
  model.config.source_vocabulary = sizes.source_vocabulary;
  try {
    model.weights = import_tensors(model.config, std::move(npz.tensors));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{} {}.\n  Name the float model that Marian's training wrote.",
                                         model.folder.string(), error.what()));
  }
  if (model.vocabulary_options.empty()) return;
  model.vocabularies = load_vocabularies(model.vocabulary_options);
  check_fit(model, model.vocabulary_options, model.vocabularies);
}

void check_fit(const SavedModel& model, std::span<const VocabularyOptions> options, const Vocabularies& vocabularies) {
  if (model.config.source_vocabulary == 0 && !vocabularies.shared())
    throw UsageError(fmt::format("vocab: {} has one embedding for both sides.\n  Name one vocabulary, in vocab.file.",
                                 model.folder.string()));
  const auto check = [&](const VocabularyOptions& own, int64_t size, int64_t rows) {
    // A job's symbols may add rows.
    if (size >= rows && size <= rows + std::ssize(own.symbols) && (size == rows || vocabularies.shared())) return;
    throw UsageError(
        fmt::format("{} has {}, but dim-vocabs in {} is {}.\n  Name the vocabulary that the model was trained with.",
                    own.file.string(), counted(size, "token"), model.folder.string(), grouped(rows)));
  };
  if (!vocabularies.shared()) check(options.front(), vocabularies.source().size(), model.config.source_vocabulary);
  check(options.back(), vocabularies.target().size(), model.config.vocabulary);
}

}  // namespace flowtrain::marian
