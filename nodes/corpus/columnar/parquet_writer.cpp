#include "nodes/corpus/columnar/parquet_writer.h"

#include <set>
#include "nodes/corpus/blocks.h"
#include "nodes/corpus/columnar/json_columns.h"
#include "nodes/corpus/columnar/loader.h"

namespace flowtrain {
namespace {

/// A row group ends with the row that brings its values to this size. Readers can then take several groups at once.
constexpr size_t row_group_bytes = 8 << 20;

const columnar::Plugin& writing_plugin() { return arrow_plugin("writing Parquet"); }

void for_each_line_of(const LineRuns& lines, const std::function<void(std::string_view)>& visit) {
  lines([&](std::string_view run) {
    for_each_part(run, '\n', [&](std::string_view line) {
      if (!line.empty()) visit(line);
    });
  });
}

std::string signature_of(const columnar::Values& values) {
  std::set<std::string> children;
  for (const columnar::Values& child : values.children) children.insert(signature_of(child));
  std::string text = values.name + ':' + std::to_string(static_cast<int>(values.type)) + '(';
  for (const std::string& child : children) text += child;
  return text + ')';
}

}  // namespace

void require_parquet() { writing_plugin(); }

std::string write_parquet(const LineRuns& lines, const Path& path) {
  const columnar::Plugin& plugin = writing_plugin();
  JsonColumns columns;
  for_each_line_of(lines, [&](std::string_view line) { columns.learn(line); });
  columns.settle();

  File file(path, File::Mode::replace);
  const auto writer = plugin.create(columns.rows(), [&](std::string_view bytes) { file.write(bytes); });
  for_each_line_of(lines, [&](std::string_view line) {
    columns.add(line);
    if (columns.bytes() < row_group_bytes) return;
    writer->write(columns.rows());
    columns.clear();
  });
  if (columns.bytes() > 0) writer->write(columns.rows());
  writer->finish();
  return signature_of(columns.rows());
}

}  // namespace flowtrain
