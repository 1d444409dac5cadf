#pragma once

// A saved model is exported here as the files of another tool.

#include "nodes/common/io/file_system.h"
#include "nodes/formats/saved_model.h"
#include "nodes/formats/shortlist.h"

namespace flowtrain {

struct ExportedFile {
  std::string name;
  std::string content;
  Content more{};  ///< Unless it is empty, it makes what follows `content` in the file.
};

/// The files of an exported model. The weights come last.
using Export = std::vector<ExportedFile>;

// Each exporter throws UsageError, with the setting that prevents it, for a model that the format cannot express.
Export export_ctranslate2(const SavedModel& model, gpu::DType type = gpu::DType::f32,
                          const std::optional<Shortlist>& shortlist = {});
Export export_marian(const SavedModel& model, const std::optional<Shortlist>& shortlist = {});
Export export_hugging_face(SavedModel model, gpu::DType type = gpu::DType::f32);
Export export_peft(const SavedModel& model, gpu::DType type);
/// With i8, matrices are in llama.cpp's Q8_0.
Export export_gguf(SavedModel model, gpu::DType type);
Export export_elmo(const SavedModel& model);

/// Throws what `export_ctranslate2` would for a model of this shape.
void check_ctranslate2_shape(const gpu::ModelConfig& config);

/// Throws UsageError unless `folder` is empty or absent.
void check_free(const Path& folder);

/// Writes and syncs every file, or leaves none. Even after a kill, the weights are there only with all the rest.
void write_export(const Export& files, const Path& folder, FileSystem& file_system);

}  // namespace flowtrain
