// This is the plugin's entry point.

#include <arrow/config.h>

#include "nodes/corpus/columnar/arrow/tables.h"
#include "nodes/corpus/columnar/arrow/writer.h"

namespace flowtrain::columnar {
namespace {

class ArrowPlugin final : public Plugin {
 public:
  std::string version() const override { return arrow::GetBuildInfo().version_string; }

  std::unique_ptr<Table> open(const StoredFile& file, Layout layout) const override {
    return layout == Layout::parquet ? open_parquet(file) : open_ipc(file, layout);
  }

  std::unique_ptr<TableWriter> create(const Values& shape, std::function<void(std::string_view)> out) const override {
    return create_parquet(shape, std::move(out));
  }
};

}  // namespace
}  // namespace flowtrain::columnar

const flowtrain::columnar::Plugin* flowtrain_arrow_plugin(const char* version) {
  static const flowtrain::columnar::ArrowPlugin plugin;
  return std::string_view(version) == FLOWTRAIN_VERSION ? &plugin : nullptr;
}
