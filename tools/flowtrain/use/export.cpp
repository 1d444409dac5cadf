#include "nodes/formats/export.h"

#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/common/text/wording.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {

int export_command(const Path& run, const std::string& format, const Path& folder) {
  const std::vector<std::string> formats{"ctranslate2", "huggingface", "elmo"};
  if (std::ranges::count(formats, format) == 0) {
    throw UsageError(fmt::format("--to {}: unknown format.{}\n  The formats are {}.", format,
                                 did_you_mean(format, formats), listed(formats)));
  }
  if (folder.empty()) throw UsageError("DIR is empty.\n  Name a new or empty folder.");
  check_free(folder);
  SavedModel model = load_saved_model(run);
  const Path source = model.folder;
  if (model.config.recurrent() && format != "elmo") {
    throw UsageError(fmt::format("model.kind: the {} format takes only Transformers.\n  {}.", format,
                                 model.config.traits().reads_spelling
                                     ? "Export ELMo with --to elmo"
                                     : "The checkpoint's model.safetensors has a recurrent model's weights"));
  }
  const Export files = format == "elmo"          ? export_elmo(model)
                       : format == "ctranslate2" ? export_ctranslate2(model)
                                                 : export_hugging_face(std::move(model));
  FileSystem file_system;
  write_export(files, folder, file_system);

  std::vector<std::string> names;
  for (const ExportedFile& file : files) names.push_back(file.name);
  print(fmt::format("exported {} to {}: {}\n", source.string(), folder.string(), listed(names)));
  return 0;
}

}  // namespace flowtrain
