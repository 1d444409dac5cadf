#pragma once

// The tests of Parquet and Arrow files share these ways to make a table and to read one.

#include "nodes/corpus/columnar/parquet_writer.h"
#include "nodes/wiring/columns.h"
#include "nodes/wiring/files.h"
#include "tests/support/sandbox.h"

namespace flowtrain::test {

/// A file that make_tables.py wrote.
inline Path table_fixture(const std::string& name) { return source_path("tests/tools/columnar/fixtures/" + name); }

inline void write_table(const Path& path, const std::string& lines) {
  write_parquet([&](const std::function<void(std::string_view)>& visit) { visit(lines); }, path);
}

inline Dataset dataset_of(const std::vector<Path>& files, const Words& keys) {
  const bool lines = files[0].extension() == ".jsonl";
  return {.name = "d",
          .sides = {Side{.files = {files.begin(), files.end()}}},
          .format = Dataset::Format::jsonl,
          .container = lines ? Dataset::Container::lines : Dataset::Container::parquet,
          .keys = keys};
}

/// What two passes of the read, decompress and parse nodes give. The passes must be equal, so it holds one.
struct ReadRows {
  Words records;  ///< Each has "|" between its fields, and "+" before its riders.
  std::vector<uint64_t> numbers;
  Words rejects;
  Account account;
};

inline ReadRows read_rows(const Dataset& dataset, size_t block_bytes = 1024, int threads = 2) {
  const Job job{{.threads = threads, .memory = 1 << 30, .nodes = {{"decompress", {}}, {"parse", {}}}}};
  Pipeline pipeline(job, block_bytes);
  const Workspace workspace = temporary_workspace(job);
  const auto blocks = (dataset.is_columnar() ? wire_columns : wire_files)(pipeline, workspace, dataset,
                                                                          std::make_shared<PassGate>(Epochs{0, 2}));
  std::array<ReadRows, 2> passes;
  graph::sink(pipeline.graph(), {"collect"}, blocks, [&](const graph::Inlet<RecordBlock>& inlet) {
    while (const std::optional<RecordBlock> block = inlet.next()) {
      ReadRows& pass = passes.at(block->epoch);
      for (size_t record = 0; record < block->size(); ++record) {
        std::string& text = pass.records.emplace_back((*block)[record]);
        std::ranges::replace(text, field_separator, '|');
        std::ranges::replace(text, rider_separator, '+');
      }
      pass.numbers.insert(pass.numbers.end(), block->numbers.begin(), block->numbers.end());
      for (const RecordBlock::Reject& reject : block->rejects)
        pass.rejects.push_back(Path(reject.text).filename().string() + " " + std::string(reject.reason.name));
      pass.account += block->account;
    }
  });
  pipeline.graph().run();
  EXPECT_TRUE(passes[0].records == passes[1].records && passes[0].numbers == passes[1].numbers);
  EXPECT_TRUE(passes[0].account.whole && passes[1].account.whole);
  return passes[0];
}

}  // namespace flowtrain::test
