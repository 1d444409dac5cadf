#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/corpus/files.h"
#include "nodes/job/tables.h"

namespace flowtrain {
namespace {

std::vector<Path> read_files(Section& table, const std::string& key) {
  std::vector<Path> files;
  Names patterns;
  for (const Setting* item : table.one_or_more(key)) {
    const std::string text = table.text_of(key, *item);
    if (text == "-") table.fail(key, "this version of flowtrain does not read standard input.\n  Save it to a file.");
    const std::string pattern = anchor_pattern(item->folder, text);
    patterns.push_back(toml_string(pattern));
    try {
      const std::vector<Path> found = find_files(pattern);
      files.insert(files.end(), found.begin(), found.end());
    } catch (const UsageError& error) {
      table.fail(key, error.what());
    }
  }
  table.note_list(key, patterns);
  return files;
}

std::string format_by_name(const Path& file) {
  const Names compressions{".gz", ".zst", ".xz", ".bz2", ".lz4"};
  std::string lower = file.filename();
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  Path name = lower;
  if (std::ranges::count(compressions, name.extension().string()) > 0) name = name.stem();
  if (name.extension() == ".tsv") return "tsv";
  return std::ranges::count(Names{".jsonl", ".json", ".ndjson"}, name.extension().string()) > 0 ? "jsonl" : "text";
}

void read_format(Section& table, Dataset& dataset) {
  const std::vector<Path>& files = dataset.sides[0].files;
  const std::string by_name = format_by_name(files[0]);
  for (const Path& file : files) {
    if (table.has("format") || format_by_name(file) == by_name) continue;
    table.fail("files", fmt::format("by their names, {} is {} but {} is {}.\n  Narrow `files`, or set `format`.",
                                    files[0].string(), by_name, file.string(), format_by_name(file)));
  }
  dataset.format =
      static_cast<Dataset::Format>(table.choice("format", by_name, {{"text", "tsv"}, {"jsonl", "parlai"}}));
  if (!table.has("fields")) return;
  if (dataset.format != Dataset::Format::tsv) {
    table.fail("fields", "it does not apply to plain text.\n  Set format = \"tsv\", or remove it.");
  }
  Names numbers;
  for (const Setting* item : table.one_or_more("fields")) {
    dataset.columns.push_back(table.integer_of("fields", *item, 1, 1 << 20) - 1);
    numbers.push_back(std::to_string(dataset.columns.back() + 1));
  }
  table.note_list("fields", numbers);
}

/// A record must have as many fields as the model takes.
void fit_to_model(const Section& table, Dataset& dataset, const gpu::ModelConfig& model) {
  const size_t wanted = model.has_source() ? 2 : 1;
  if (dataset.format == Dataset::Format::tsv && dataset.columns.empty()) {
    dataset.column_count = wanted;
    return;
  }
  const size_t given = dataset.columns.empty() ? dataset.sides.size() : dataset.columns.size();
  if (given == wanted) return;
  table.fail(
      !dataset.columns.empty()   ? "fields"
      : dataset.sides.size() > 1 ? "source"
                                 : "files",
      model.has_source()
          ? fmt::format("a translation model takes two fields, and this gives {}.\n  Name `source` and `target`, "
                        "or two columns of a file with format = \"tsv\".",
                        given)
          : fmt::format("a language model takes one field, and this gives {}.\n  Name `files`, or set model.kind "
                        "= \"transformer\" to translate.",
                        given));
}

}  // namespace

void read_files_and_format(Section& table, const Job& job, Dataset& dataset) {
  if (table.has("files")) {
    for (const char* key : {"source", "target"}) {
      if (table.has(key)) table.fail(key, "a dataset has either `files`, or `source` and `target`.");
    }
    dataset.sides = {{"", read_files(table, "files")}};
    read_format(table, dataset);
  } else if (table.has("source") || table.has("target")) {
    for (const char* key : {"source", "target"}) dataset.sides.push_back({key, read_files(table, key)});
    if (table.has("format")) table.choice("format", "", {{"text"}});
  } else {
    table.fail("", "it names no files.\n  Give `files`, or `source` and `target`.");
  }
  if (job.model) fit_to_model(table, dataset, *job.model);

  dataset.keep_empty = table.flag("keep_empty", false);
}

}  // namespace flowtrain
