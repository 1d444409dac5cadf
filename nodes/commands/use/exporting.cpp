#include "nodes/commands/use/exporting.h"

#include <fmt/core.h>

#include "nodes/batching/tokenize.h"
#include "nodes/commands/use/given_files.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/formats/hugging_face/export.h"
#include "nodes/formats/marian/options.h"
#include "nodes/formats/peft/merge.h"

namespace flowtrain {
namespace {

gpu::DType type_for(const std::string& format, const std::string& name) {
  using gpu::DType;
  std::vector<std::string> names{"fp32"};
  if (format == "gguf" || format == "huggingface" || format == "peft") names.insert(names.end(), {"bf16", "f16"});
  if (format == "gguf" || format == "ctranslate2") names.emplace_back("int8");
  if (std::ranges::count(names, name) == 0)
    throw UsageError(
        fmt::format("--dtype {}: the {} format cannot hold that.\n  It takes {}.", name, format, listed(names)));
  return name == "int8" ? DType::i8 : name == "bf16" ? DType::bf16 : name == "f16" ? DType::f16 : DType::f32;
}

Shortlist count_links(const std::vector<std::string>& files, const Vocabularies& vocabularies) {
  Shortlist shortlist(vocabularies.source().size(), vocabularies.target().size());
  uint64_t records = 0;
  uint64_t linked = 0;
  const Job job = load_job_of_files({}, files, GivenRecords::aligned_pairs);
  read_given_files(job, [&](const RecordBlock& block) {
    TokenBlock tokens;
    tokenize_records(vocabularies, {.links = LinkUnit::words}, block, 0, tokens);
    for (int64_t index = 0; index < tokens.target.count(); ++index, ++records) {
      if (tokens.links.length(index) == 0) continue;
      shortlist.add(tokens.source[index], tokens.target[index], tokens.links[index]);
      ++linked;
    }
  });
  if (linked == 0)
    throw std::runtime_error(fmt::format(
        "the shortlist: none of {} in {} has links that fit its words.\n  Name TSV files whose columns are a "
        "source, a target and links "
        "such as 0-0 1-2, or files with the keys source, target and alignment.",
        counted(records, "record"), listed(files, 3)));
  const std::string line =
      fmt::format("shortlist: {} of {} have links that fit their words", grouped(linked), counted(records, "record"));
  10 * linked < 9 * records ? log::warning(line) : log::info(line);
  return shortlist;
}

Export files_for(const ExportRequest& request, SavedModel model) {
  const std::string& format = request.format;
  const gpu::DType type = type_for(format, request.dtype);
  if (format == "peft") return export_peft(model, type);
  if (format == "gguf") return export_gguf(std::move(model), type);
  if (format == "huggingface") return export_hugging_face(std::move(model), type);
  merge_adapters(model);
  if (format == "elmo") return export_elmo(model);
  std::optional<Shortlist> shortlist;
  if (!request.shortlist.empty()) shortlist = count_links(request.shortlist, model.vocabularies);
  return format == "marian" ? export_marian(model, shortlist) : export_ctranslate2(model, type, shortlist);
}

}  // namespace

void check_export(const ExportRequest& request) {
  const std::vector<std::string> formats{"ctranslate2", "huggingface", "peft", "gguf", "marian", "elmo"};
  if (std::ranges::count(formats, request.format) == 0) {
    throw UsageError(fmt::format("--to {}: unknown format.{}\n  The formats are {}.", request.format,
                                 did_you_mean(request.format, formats), listed(formats)));
  }
  if (request.folder.empty()) throw UsageError("DIR is empty.\n  Name a new or empty folder.");
  type_for(request.format, request.dtype);
  if (!request.shortlist.empty() && request.format != "marian" && request.format != "ctranslate2")
    throw UsageError("--shortlist: only the marian and ctranslate2 formats have one.\n  Leave it out.");
}

void check_export_shape(const std::string& format, const gpu::ModelConfig& config) {
  if (config.recurrent() && format != "elmo") {
    throw UsageError(fmt::format("model.kind: the {} format takes only Transformers.\n  {}.", format,
                                 config.traits().reads_spelling
                                     ? "Export ELMo with --to elmo"
                                     : "The checkpoint's model.safetensors has a recurrent model's weights"));
  }
  if (format == "marian") marian::check_shape(config);
  if (format == "ctranslate2") check_ctranslate2_shape(config);
  if (config.has_source() && (format == "huggingface" || format == "gguf"))
    hugging_face::architecture_for({.config = config}, format.c_str());
}

std::string export_model(const ExportRequest& request) {
  check_export(request);
  check_free(request.folder);
  SavedModel model = load_saved_model(request.run, request.base);
  const Path source = model.folder;
  check_export_shape(request.format, model.config);
  const Export files = files_for(request, std::move(model));
  FileSystem file_system;
  write_export(files, request.folder, file_system);

  std::vector<std::string> names;
  for (const ExportedFile& file : files) names.push_back(file.name);
  return fmt::format("exported {} to {}: {}\n", source.string(), request.folder, listed(names));
}

}  // namespace flowtrain
