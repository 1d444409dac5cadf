#include "nodes/store/checkpoints.h"

#include "nodes/commands/train/run.h"
#include "nodes/common/version.h"
#include "nodes/store/safetensors.h"
#include "nodes/store/sealed_json.h"
#include "nodes/vocabulary/listed_vocabulary.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

using Kind = VocabularyOptions::Kind;
using testing::ElementsAre;

class Saving : public testing::Test, public Sandbox {
 protected:
  void save(int64_t step, int64_t best_step, float weight = 0.5F) {
    const gpu::Snapshot snapshot{{{"w", {2, 1}, {weight, -2}}}, {{"mean.w", {2, 1}, {3, 4}}}, step};
    store().save({.progress = {.steps = step}, .data_digest = UINT64_MAX, .best_step = best_step}, gpu::lazy(snapshot),
                 Vocabularies({parse_listed(Kind::word, "a\n"), parse_listed(Kind::character, "b\n")}));
  }
  Checkpoints store() { return {file_system_, path("checkpoints"), 2}; }
  std::string link(const std::string& name) { return std::filesystem::read_symlink(path("checkpoints/" + name)); }

 private:
  FileSystem file_system_;
};

TEST_F(Saving, KeepsTheNewestAndTheBestAndTheUsersOwn) {
  write("checkpoints/step-1-copy/state.json", "");
  write("checkpoints/.step-7.partial/model.safetensors", "");
  for (const int64_t step : {2, 5, 9, 10, 11}) save(step, std::min<int64_t>(step, 5));
  EXPECT_THAT(list("checkpoints"), ElementsAre("best", "last", "step-1-copy", "step-10", "step-11", "step-5"));
  EXPECT_EQ(link("best"), "step-5");
  EXPECT_EQ(link("last"), "step-11");

  const Checkpoint newest(path("checkpoints/last"));
  EXPECT_EQ(newest.state().run.data_digest, UINT64_MAX);
  EXPECT_EQ(newest.snapshot().updates, 11);
  EXPECT_THAT(newest.snapshot().weights[0].load().values, ElementsAre(0.5, -2));
  EXPECT_THAT(newest.snapshot().optimizer[0].shape, ElementsAre(2, 1));
}

TEST_F(Saving, AWeightThatIsNotFiniteIsNeverWritten) {
  save(1, 0);
  EXPECT_TRUE(mentions(error_of([&] { save(2, 0, INFINITY); }), {"w is not finite"}));
  EXPECT_THAT(list("checkpoints"), ElementsAre("best", "last", "step-1"));
}

TEST_F(Saving, ADiskWithNoRoomForOneIsRefusedWithBothFigures) {
  EXPECT_EQ(error_of([&] { store().require_room(1024); }), "");
  EXPECT_TRUE(mentions(error_of([&] { store().require_room(uint64_t{1} << 60); }),
                       {"a checkpoint takes", "has only", "Make room"}));
}

TEST_F(Saving, OneInALaterFormatNamesTheVersionThatItNeedsAndIsNotPassedOver) {
  save(1, 0);
  save(2, 0);
  write("checkpoints/step-2/state.json", seal(json("checkpoints/step-2/state.json"), 99));
  std::vector<int64_t> damaged;
  EXPECT_TRUE(mentions(error_of([&] { store().newest_whole(damaged); }),
                       {"step-2/state.json is in format 99", "Use flowtrain " + program_version() + " or later"}));
  EXPECT_TRUE(damaged.empty());
}

TEST_F(Saving, AChangedByteInAnyFileIsFound) {
  save(1, 0);
  for (const std::string& file : list("checkpoints/step-1")) {
    const std::string name = "checkpoints/step-1/" + file;
    const std::string content = read(name);
    for (size_t place = 0; place < content.size(); ++place) {
      std::string changed = content;
      changed[place] ^= 1;
      write(name, changed);
      const std::string error = error_of([&] {
        Checkpoint(path("checkpoints/step-1")).snapshot();
        Checkpoint(path("checkpoints/step-1"))
            .vocabularies({{{.kind = Kind::word, .side = VocabularySide::source},
                            {.kind = Kind::character, .side = VocabularySide::target}}});
      });
      ASSERT_TRUE(mentions(error, {name + " is damaged"})) << place;
    }
    write(name, content);
  }
}

TEST(Safetensors, TheLayoutIsThePublishedOneAndWrongSizesAreRefused) {
  const std::string header = safetensors_header({gpu::lazy({"w", {1, 2}, {0, 0}})});
  EXPECT_EQ(header.size() % 8, 0);
  EXPECT_EQ(header.substr(0, 8), std::string(1, static_cast<char>(header.size() - 8)) + std::string(7, '\0'));
  EXPECT_EQ(Json::parse(header.substr(8))["w"],
            Json::parse(R"({"dtype": "F32", "shape": [1, 2], "data_offsets": [0, 8]})"));
  const std::string file = header + std::string("\0\0\x80\x3f\0\0\0\xc0", 8);
  EXPECT_THAT(parse_safetensors(file)[0].values, ElementsAre(1, -2));
  for (size_t length = 0; length < file.size(); ++length) {
    EXPECT_THROW(parse_safetensors(file.substr(0, length)), std::runtime_error) << length;
  }
}

TEST(JsonNumbers, OneThatItsTypeCannotHoldIsRefusedAndNotCast) {
  for (const char* text : {"-1", "-0.5", "0.5", "18446744073709551616", "1e30"})
    EXPECT_THROW(Json::parse(text).get<uint64_t>(), Json::out_of_range) << text;
  for (const char* text : {"2147483648", "-2147483649", "2147483648.0"})
    EXPECT_THROW(Json::parse(text).get<int32_t>(), Json::out_of_range) << text;
  EXPECT_EQ(Json::parse("18446744073709551615").get<uint64_t>(), UINT64_MAX);
  EXPECT_THAT(Json::parse("[-2147483648, 768.0]").get<std::vector<int32_t>>(), ElementsAre(INT32_MIN, 768));
}

/// Fails its nth operation. A write that fails leaves half of its first piece.
class FailingFileSystem : public FileSystem {
 public:
  explicit FailingFileSystem(int countdown) : countdown_(countdown) {}

  bool has_failed() const { return countdown_ <= 0; }

  void write(const Path& path, const Content& content) override {
    std::string whole;
    content([&](std::string_view piece) { whole += piece; });
    FileSystem::write(path, [&](const Emit& emit) { emit(whole.substr(0, whole.size() / 2)); });
    count();
    FileSystem::write(path, [&](const Emit& emit) { emit(whole); });
  }
  void sync(const Path& /*path*/) override { count(); }
  void rename(const Path& from, const Path& to) override {
    count();
    FileSystem::rename(from, to);
  }
  void make_link(const Path& path, const Path& target) override {
    count();
    FileSystem::make_link(path, target);
  }
  void remove(const Path& path) override {
    count();
    FileSystem::remove(path);
  }

 private:
  void count() {
    if (--countdown_ == 0) throw std::runtime_error("the disk is full");
  }

  std::atomic<int> countdown_;
};

TEST_F(Saving, AFailureAtAnyOperationIsAWarningOrFailsTheRunAndItResumesToTheSameModel) {
  write_translation_job(*this);
  const Job job =
      load_job({path("job.toml"), {"train.until=4 steps", "checkpoint.every=2 steps", "checkpoint.keep=1"}});
  bool reached = false;
  const auto run_failing_at = [&](int operation) {
    FailingFileSystem file_system(operation);
    Interruption interruption;
    const std::string error = error_of([&] { run_job(job, false, interruption, file_system); });
    reached = file_system.has_failed();
    return error;
  };
  ASSERT_EQ(run_failing_at(0), "");
  const std::string unbroken = read("runs/job/checkpoints/last/model.safetensors");

  int warnings = 0;
  int operation = 1;
  for (;; ++operation) {
    std::filesystem::remove_all(path("runs"));
    const std::string error = run_failing_at(operation);
    if (!reached) break;
    if (error.empty()) {
      ++warnings;
      ASSERT_TRUE(mentions(read("runs/job/train.log"), {"warning: going on without", "the disk is full"})) << operation;
      ASSERT_EQ(report().at("status"), "finished") << operation;
      ASSERT_EQ(read("runs/job/checkpoints/step-4/model.safetensors"), unbroken) << operation;
      continue;
    }
    ASSERT_TRUE(mentions(error, {"the disk is full"}));
    ASSERT_EQ(report().at("status"), "failed") << operation;
    const int newest = newest_step();

    ASSERT_EQ(run_failing_at(0), "") << operation;
    const std::string log = read("runs/job/train.log");
    ASSERT_EQ(static_cast<bool>(mentions(log, {"resuming from step " + (newest > 0 ? std::to_string(newest) : "")})),
              newest > 0);
    ASSERT_EQ(read("runs/job/checkpoints/best/model.safetensors"), unbroken) << operation;
    ASSERT_THAT(list("runs/job/checkpoints"), ElementsAre("best", "last", "step-4")) << operation;
  }
  EXPECT_GT(operation - warnings, 30);
  EXPECT_GT(warnings, 10);
}

}  // namespace
}  // namespace flowtrain::test
