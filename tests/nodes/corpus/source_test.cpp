// A job reads its corpus through a Source alone, so one that has no file on this machine will do.

#include <fnmatch.h>

#include <system_error>

#include "nodes/commands/train/run.h"
#include "nodes/corpus/source/file_survey.h"
#include "nodes/corpus/source/find.h"
#include "tests/support/corpora.h"
#include "tests/support/packing.h"

namespace flowtrain::test {
namespace {

class HeldFile final : public StoredFile {
 public:
  explicit HeldFile(std::string_view content) : content_(content) {}

  uint64_t size() const override { return content_.size(); }
  size_t read_at(uint64_t offset, std::span<char> bytes) const override {
    return offset < content_.size() ? content_.copy(bytes.data(), bytes.size(), offset) : 0;
  }

 private:
  std::string_view content_;
};

/// The folder /held, whose files are in memory.
class HeldFiles final : public Source {
 public:
  Status stat(const std::string& path) const override {
    if (path == "/held" || path == "/") return {.kind = Status::Kind::folder};
    if (!files.contains(path)) throw std::system_error(ENOENT, std::generic_category(), "cannot read " + path);
    return {.size = files.at(path).size()};
  }
  Words list(const std::string& /*folder*/) const override {
    Words names;
    for (const auto& file : files) names.push_back(Path(file.first).filename());
    return names;
  }
  Words glob(const std::string& pattern, bool /*match_dots*/) const override {
    Words paths;
    for (const auto& file : files) {
      if (fnmatch(pattern.c_str(), file.first.c_str(), FNM_PATHNAME) == 0) paths.push_back(file.first);
    }
    return paths;
  }
  std::unique_ptr<StoredFile> open(const std::string& path) const override {
    return std::make_unique<HeldFile>(files.at(path));
  }
  std::unique_ptr<StreamedFile> open_stream(const std::string& path) const override {
    throw std::logic_error(path + " is no stream");
  }

  std::map<std::string, std::string> files;
};

TEST(Source, AJobTrainsFromAnotherAsFromLocalFiles) {
  const Sandbox sandbox;
  write_translation_job(sandbox);
  sandbox.succeed({"run"});

  HeldFiles held;
  held.files = {{"/held/source.xz", packed("xz", sandbox.read("train.src"))},
                {"/held/target.zip", zip({{"notes", "a\n"}, {"a.tgt", sandbox.read("train.tgt")}})}};
  Job job = load_job({sandbox.path("job.toml"), {"output=" + sandbox.path("held").string()}});
  for (const auto& [side, pattern] : {std::pair(0, "/held/*.xz"), {1, "/held/target.zip/*.tgt"}}) {
    std::vector<Input> inputs = find_inputs(pattern, held).inputs;
    FileSurvey().look_into(inputs);
    job.data[0].sides[side].files = inputs;
  }
  for (const char* name : {"train.src", "train.tgt"}) std::filesystem::remove(sandbox.path(name));
  Interruption interruption;
  FileSystem file_system;
  run_job(job, false, interruption, file_system);
  EXPECT_EQ(sandbox.report("held")["data_digest"], sandbox.report()["data_digest"]);

  EXPECT_EQ(find_inputs("/held", held).inputs.size(), 2);
  EXPECT_TRUE(mentions(error_of([&] { find_inputs("/held/sorce.xz", held); }), {"The nearest name is source.xz"}));
}

}  // namespace
}  // namespace flowtrain::test
