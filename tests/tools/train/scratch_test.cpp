#include <csignal>

#include "tests/support/sandbox.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

const std::string endless_epochs = "train.until=1e9 epochs";

/// Neither the shuffle nor dedup fits in the budget. Records are cut short, so that an epoch takes about 45 steps.
class PastMemory : public testing::Test, public Sandbox {
 protected:
  PastMemory() {
    std::string text;
    for (int line = 0; line < 50000; ++line) {
      const int id = line % 4 == 3 ? line / 2 : line;
      const std::string word = std::to_string(id % 97);
      text += word + " \u2028" + std::string(1 + id % 9, '\0') + std::to_string(id) + "\t";
      text += word + " \u0085 x\n";
    }
    write("pairs.tsv", "no tab\n" + text);
    write("job.toml", R"(
data.pairs = { files = "pairs.tsv", dedup = true }
vocab = { kind = "word", size = 120, sample = "64 KiB" }
batch = { tokens = 1900, length = 2, too_long = "keep_start", pool = 5700 }
model = { kind = "transformer", layers = 1, dim = 8, heads = 1, ffn = 8 }
train = { log_every = "1 steps" }
resources = { memory = "800 KiB", threads = 2 }
)");
  }

  /// Resumes, and is stopped by the signal at that step or soon after. Gives the log.
  std::string stop_at(int step, int signal, Words settings = {}) const {
    settings.push_back(endless_epochs);
    Process process = start(with_settings({"run"}, settings));
    process.await_log("step " + std::to_string(step) + " ");
    process.signal(signal);
    const Outcome outcome = process.wait();
    EXPECT_EQ(outcome.status, signal == SIGKILL ? -signal : 128 + signal) << outcome.err;
    return outcome.err;
  }

  /// Resumes to the end, which must be that of a run that never stopped and had memory to spare. Gives the log.
  std::string finish(int steps_more, Words settings = {}) const {
    const int newest = newest_step();
    settings.push_back(until(newest + steps_more));
    const std::string log = succeed(with_settings({"run"}, settings)).err;
    EXPECT_TRUE(mentions(log, {"resuming from step " + std::to_string(newest) + "\n"}));
    EXPECT_FALSE(exists("runs/job/scratch"));
    settings.insert(settings.end(), {"output=unbroken", "resources.memory=1 GiB"});
    succeed(with_settings({"run", "--restart"}, settings));
    const std::string model = "/checkpoints/last/model.safetensors";
    EXPECT_TRUE(read("runs/job" + model) == read("unbroken" + model));
    for (const char* key : {"records", "data_digest", "data"}) EXPECT_EQ(report()[key], report("unbroken")[key]) << key;
    return log;
  }

  /// Changes a letter in the middle, and leaves the size.
  void spoil(const std::string& name) const {
    std::string content = read(name);
    content.at(content.find(" x", content.size() / 2) + 1) = 'y';
    write(name, content);
  }
};

TEST_F(PastMemory, ARunKilledAgainAndAgainSeeksInItsScratchAndEndsAsAnUnbrokenOne) {
  const Words settings{"checkpoint.every=4 steps"};
  EXPECT_TRUE(mentions(stop_at(14, SIGKILL, settings), {"shuffling through"}));
  for (int kill = 0; kill < 8; ++kill) {
    EXPECT_FALSE(mentions(stop_at(newest_step() + 14, SIGKILL, settings), {"shuffling through"}));
    EXPECT_LE(list("runs/job/scratch").size(), 2);
  }
  finish(50);
  EXPECT_GT(report()["epochs"], 2);
}

TEST_F(PastMemory, WindowsAndTheFilesOwnOrderResumeByReadingAgain) {
  for (const Words& settings :
       {Words{"data.pairs.shuffle=none"}, Words{"data.pairs.shuffle=window", "data.pairs.window=20000"}}) {
    std::filesystem::remove_all(path("runs"));
    EXPECT_TRUE(mentions(stop_at(30, SIGTERM, settings), {"dedup has filled its memory"}));
    finish(30, settings);
  }
}

TEST_F(PastMemory, DamagedScratchIsRebuilt) {
  stop_at(2, SIGTERM);
  for (const std::string& name : list("runs/job/scratch")) {
    std::string content = read("runs/job/scratch/" + name);
    for (size_t at = 0; at < content.size() * 9 / 10; at += 5000) content[at] ^= 1;
    write("runs/job/scratch/" + name, content);
  }
  EXPECT_TRUE(mentions(finish(50), {"warning", "runs/job/scratch is damaged, so it is built again"}));
}

TEST_F(PastMemory, ScratchMayBeRemovedAndTheBudgetMayChange) {
  stop_at(10, SIGTERM);
  std::filesystem::remove_all(path("runs/job/scratch"));
  EXPECT_TRUE(mentions(stop_at(newest_step() + 10, SIGTERM), {"shuffling through"}));
  EXPECT_TRUE(mentions(finish(50, {"resources.memory=64 MiB"}), {"using the shuffled records"}));
}

TEST_F(PastMemory, AFullDiskNamesTheFolderAndTheRunResumesOnceThereIsRoom) {
  succeed({"run", "--set", until(5)});
  const Outcome full = shell("ulimit -f 200; $FLOWTRAIN run --set '" + endless_epochs + "'");
  EXPECT_TRUE(fails_with(full, 1, {"cannot write scratch in " + path("runs/job/scratch").string(), "Make room"}));
  EXPECT_EQ(report()["status"], "failed");
  EXPECT_THAT(list("runs/job/scratch"), ElementsAre());
  finish(10);
}

TEST_F(PastMemory, AFolderThatCannotBeMadeIsNamed) {
  EXPECT_TRUE(fails_with(run({"feed"}, {{"TMPDIR", path("pairs.tsv/below")}}), 1,
                         {"cannot write scratch in", "pairs.tsv/below", "resources.scratch"}));
}

TEST_F(PastMemory, RunsThatShareAFolderLeaveEachOthersFilesAndTheUsersAlone) {
  write("shared/mine.scratch", "mine");
  stop_at(2, SIGTERM, {"resources.scratch=shared"});
  const Words during = list("shared");
  EXPECT_EQ(during.size(), 2);
  succeed(with_settings({"run"}, {"resources.scratch=shared", "output=other", until(2)}));
  EXPECT_EQ(list("shared"), during);
  EXPECT_FALSE(mentions(finish(2, {"resources.scratch=shared"}), {"shuffling through"}));
  EXPECT_THAT(list("shared"), ElementsAre("mine.scratch"));
}

TEST_F(PastMemory, AResumeKnowsWhatIsHeldOutWithoutReadingAgain) {
  const Words settings{"data.pairs.hold_out=20", "data.pairs.exclude_held_out=true", "resources.memory=1200 KiB"};
  EXPECT_TRUE(mentions(stop_at(2, SIGTERM, settings), {"choosing 20 records"}));
  EXPECT_FALSE(mentions(stop_at(newest_step() + 2, SIGTERM, settings), {"choosing"}));
  spoil("runs/job/scratch/pairs.held-out.scratch");
  EXPECT_TRUE(mentions(finish(2, settings), {"choosing 20 records"}));
  EXPECT_EQ(report()["valid"], report("unbroken")["valid"]);
}

TEST_F(PastMemory, AChangeInTheMiddleOfAFileIsNoticedBeforeAnotherStep) {
  stop_at(2, SIGTERM);
  const int newest = newest_step();
  const std::string original = read("pairs.tsv");
  spoil("pairs.tsv");
  const Outcome changed = run({"run", "--set", until(newest + 5)});
  EXPECT_TRUE(fails_with(changed, 1, {"has changed since the run began", "Put the files back", "--restart"}));
  EXPECT_EQ(newest_step(), newest);
  write("pairs.tsv", original);
  finish(5);
}

TEST_F(PastMemory, AChangedSettingOfCleaningOrOrderIsNamed) {
  succeed({"run", "--set", until(1)});
  for (const std::string setting : {"filter.min_words=1", "hold_out=5", "shuffle=none", "dedup=false"}) {
    EXPECT_TRUE(fails_with(run({"run", "--set", "data.pairs." + setting}), 2,
                           {"data.pairs." + setting.substr(0, setting.find('=')) + " was ", "--restart"}));
  }
}

TEST_F(PastMemory, AFeedLeavesNothingHoweverItEnds) {
  std::filesystem::create_directory(path("temporary"));
  const Environment environment{{"TMPDIR", path("temporary")}};
  EXPECT_TRUE(mentions(succeed({"feed"}, environment).err, {"shuffling through " + path("temporary").string()}));

  const Outcome cut = shell("TMPDIR=temporary $FLOWTRAIN feed --set '" + endless_epochs + "' | head -n 99999 | wc -l");
  EXPECT_EQ(cut.status, 128 + SIGPIPE);
  EXPECT_EQ(cut.out, "99999\n");
  EXPECT_FALSE(mentions(cut.err, {"error"}));

  Process killed = start({"feed", "--set", endless_epochs}, environment);
  killed.await_log("duplicate");
  killed.signal(SIGKILL);
  EXPECT_EQ(killed.wait().status, -SIGKILL);
  EXPECT_THAT(list("temporary"), ElementsAre());
  EXPECT_FALSE(exists("runs"));
}

}  // namespace
}  // namespace flowtrain::test
