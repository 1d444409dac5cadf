#include "nodes/formats/export.h"

#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/common/text/wording.h"
#include "nodes/formats/peft/merge.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {

namespace {

gpu::DType type_for(const std::string& format, const std::string& name) {
  using gpu::DType;
  std::vector<std::string> names{"fp32", "bf16", "f16", "int8"};
  names.resize(format == "gguf" ? 4 : format == "huggingface" || format == "peft" ? 3 : 1);
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw UsageError(
        fmt::format("--dtype {}: the {} format cannot hold that.\n  It takes {}.", name, format, listed(names)));
  return std::array{DType::f32, DType::bf16, DType::f16, DType::i8}.at(found - names.begin());
}

Export export_as(const std::string& format, SavedModel model, gpu::DType type) {
  if (format == "peft") return export_peft(model, type);
  if (format == "gguf") return export_gguf(std::move(model), type);
  if (format == "huggingface") return export_hugging_face(std::move(model), type);
  merge_adapters(model);
  return format == "elmo" ? export_elmo(model) : export_ctranslate2(model);
}

}  // namespace

int export_command(const ExportArguments& given) {
  const std::string& format = given.format;
  const Path folder = given.folder;
  const std::vector<std::string> formats{"ctranslate2", "huggingface", "peft", "gguf", "elmo"};
  if (std::ranges::count(formats, format) == 0) {
    throw UsageError(fmt::format("--to {}: unknown format.{}\n  The formats are {}.", format,
                                 did_you_mean(format, formats), listed(formats)));
  }
  if (folder.empty()) throw UsageError("DIR is empty.\n  Name a new or empty folder.");
  check_free(folder);
  const gpu::DType type = type_for(format, given.dtype);
  SavedModel model = load_saved_model(given.run, given.base);
  const Path source = model.folder;
  if (model.config.recurrent() && format != "elmo") {
    throw UsageError(fmt::format("model.kind: the {} format takes only Transformers.\n  {}.", format,
                                 model.config.traits().reads_spelling
                                     ? "Export ELMo with --to elmo"
                                     : "The checkpoint's model.safetensors has a recurrent model's weights"));
  }
  const Export files = export_as(format, std::move(model), type);
  FileSystem file_system;
  write_export(files, folder, file_system);

  std::vector<std::string> names;
  for (const ExportedFile& file : files) names.push_back(file.name);
  print(fmt::format("exported {} to {}: {}\n", source.string(), folder.string(), listed(names)));
  return 0;
}

}  // namespace flowtrain
