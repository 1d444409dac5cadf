#pragma once

#include <sys/stat.h>

#include "nodes/corpus/source/file_survey.h"
#include "nodes/corpus/source/find.h"
#include "nodes/wiring/files.h"
#include "tests/support/corpora.h"
#include "tests/support/packing.h"
#include "tests/support/unpacked.h"

namespace flowtrain::test {

/// What the corpus nodes make of some files.
struct Gathered {
  Words records;  ///< With "|" between fields.
  std::vector<uint64_t> numbers;
  Account account;
  Words examples;

  uint64_t dropped(Drop reason) const { return account.dropped_as(reason); }
};

struct Conditions {
  size_t block_bytes = 1024;
  int threads = 2;
  uint64_t memory = 1 << 30;
  std::shared_ptr<PassGate> passes = std::make_shared<PassGate>(Epochs{});
  std::function<bool(const Gathered&)> go_on = [](const Gathered&) { return true; };  ///< Called after each block.
};

inline Gathered read_all(const Dataset& dataset, const Conditions& setup = {}) {
  const Job job{{.threads = setup.threads, .memory = setup.memory, .nodes = {{"decompress", {}}, {"parse", {}}}}};
  Pipeline pipeline(job, setup.block_bytes);
  Gathered reading;
  const Workspace workspace = temporary_workspace(job);
  const auto records = wire_files(pipeline, workspace, dataset, setup.passes);
  graph::sink(pipeline.graph(), {"collect"}, records, [&](const graph::Inlet<RecordBlock>& blocks) {
    while (const std::optional<RecordBlock> block = blocks.next()) {
      for (size_t record = 0; record < block->size(); ++record) {
        std::ranges::replace(reading.records.emplace_back((*block)[record]), field_separator, '|');
      }
      reading.numbers.insert(reading.numbers.end(), block->numbers.begin(), block->numbers.end());
      reading.examples.insert(reading.examples.end(), block->examples.begin(), block->examples.end());
      reading.account += block->account;
      EXPECT_LE(block->text.capacity(), 2 * block->text.size() + 32) << "the block holds memory that it does not count";
      if (!setup.go_on(reading)) return;
    }
  });
  pipeline.graph().run();
  return reading;
}

inline std::string repeated(const std::string& text, int times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

class Corpus : public testing::Test, public Sandbox {
 protected:
  /// One side for each list of files' contents.
  Dataset dataset(const std::vector<Words>& sides) {
    Dataset result{.name = "d"};
    for (const Words& contents : sides) {
      Side& side = result.sides.emplace_back(Side{std::string(1, static_cast<char>('a' + result.sides.size()))});
      for (const std::string& content : contents) {
        side.files.emplace_back(write(side.name + std::to_string(side.files.size()), content));
      }
    }
    return result;
  }

  /// One side for each pattern, found as a job does.
  Dataset named(const Words& patterns) {
    Dataset result{.name = "d"};
    for (const std::string& pattern : patterns) {
      Side side{std::to_string(result.sides.size()), find_inputs(anchor_pattern(path(""), pattern)).inputs};
      FileSurvey().look_into(side.files);
      result.sides.push_back(std::move(side));
    }
    return result;
  }

  Words records(const std::string& pattern) { return read_all(named({pattern})).records; }

  std::string refusal(const std::vector<Words>& sides, const Conditions& setup = {}) {
    return error_of([&] { read_all(dataset(sides), setup); });
  }

  Path fifo(const std::string& name) {
    EXPECT_EQ(mkfifo(path(name).c_str(), 0600), 0);
    return path(name);
  }

  Words found(const std::string& pattern) {
    Words names;
    for (const Path& file : find_files(anchor_pattern(path(""), pattern)))
      names.push_back(file.lexically_relative(path("")));
    return names;
  }
};

}  // namespace flowtrain::test
