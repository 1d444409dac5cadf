// A translation model as Marian's model.npz, with its vocabularies and a config for the decoder.

#include "nodes/formats/export.h"

#include <fmt/format.h>

#include "nodes/common/errors.h"
#include "nodes/common/json.h"
#include "nodes/formats/hugging_face/tokenizer_export.h"
#include "nodes/formats/marian/npz.h"
#include "nodes/formats/marian/options.h"
#include "nodes/formats/marian/tensors.h"
#include "nodes/vocabulary/mapped/files.h"
#include "nodes/vocabulary/sentencepiece/model.h"

namespace flowtrain {
namespace {

/// Adds a vocabulary's files, and returns the name of the one that Marian loads.
std::string add_marian_vocabulary(const Vocabulary& vocabulary, const VocabularyOptions& options, Export& files) {
  using Kind = VocabularyOptions::Kind;
  const std::string content = vocabulary.file_content();
  if (options.kind == Kind::sentencepiece && std::ssize(pieces::parse_model(content).pieces) == vocabulary.size()) {
    files.push_back({options.key() + ".spm", content});
    return files.back().name;
  }
  if (options.kind != Kind::mapped && options.kind != Kind::word)
    throw UsageError(fmt::format(
        "{}.kind: the marian format takes SentencePiece with an end token, or words.\n  Export with --to ctranslate2.",
        options.key()));
  if (options.kind == Kind::mapped) {
    const MappedTokens mapped = parse_stored_mapped(content);
    if (options.side != VocabularySide::target && !mapped.source_model.empty())
      files.push_back({"source.spm", mapped.source_model});
    if (options.side != VocabularySide::source && !mapped.target_model.empty())
      files.push_back({"target.spm", mapped.target_model});
  }
  std::string table;
  int32_t id = 0;
  for (const std::string& name : token_names(vocabulary, options))
    table += fmt::format("{}: {}\n", nlohmann::json(name).dump(), id++);
  files.push_back({options.key() + ".yml", table});
  return files.back().name;
}

}  // namespace

Export export_marian(const SavedModel& model, const std::optional<Shortlist>& shortlist) {
  marian::check_shape(model.config);
  Export files;
  const std::string target = add_marian_vocabulary(model.vocabularies.target(), model.vocabulary_options.back(), files);
  const std::string source =
      model.vocabularies.shared()
          ? target
          : add_marian_vocabulary(model.vocabularies.source(), model.vocabulary_options.front(), files);
  std::string config = fmt::format(
      "relative-paths: true\nmodels: [model.npz]\nvocabs: [{}, {}]\nbeam-size: 4\nnormalize: 1\nmini-batch: "
      "32\nmaxi-batch: 100\nmaxi-batch-sort: src\n",
      source, target);
  if (shortlist) {
    files.push_back(
        {"lex.s2t", shortlist->for_marian(token_names(model.vocabularies.source(), model.vocabulary_options.front()),
                                          token_names(model.vocabularies.target(), model.vocabulary_options.back()))});
    config += fmt::format("shortlist: [lex.s2t, {}, {}]\n", shortlist->first_ids(), Shortlist::best_for_each);
  }
  files.push_back({"decoder.yml", config});
  files.push_back({"model.npz", "",
                   marian::npz_content(
                       {marian::write_options(model.config), marian::export_tensors(model.config, model.weights)})});
  return files;
}

}  // namespace flowtrain
