// Training is never lost to something that it can do without.

#include <csignal>

#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

namespace fs = std::filesystem;

class SideMatters : public testing::Test, public Sandbox {
 protected:
  SideMatters() { write_translation_job(*this); }

  Outcome translate(const std::string& model) const { return shell("$FLOWTRAIN translate " + model + " <valid.src"); }
};

TEST_F(SideMatters, AHugeHeldOutRecordIsFoundBeforeTheFirstStep) {
  write("valid.src", read("valid.src") + shell("yes oak | head -n 20000 | xargs -n 20000").out);
  write("valid.tgt", read("valid.tgt") + "oak\n");
  for (const char* command : {"check", "run"})
    EXPECT_TRUE(fails_with(run({command}), 1, {"valid.pairs", "valid.src:21 has 20001 tokens", "validate.max_length"}));
  EXPECT_EQ(report()["steps"], 0);
  EXPECT_TRUE(fails_with(run(with_settings({"run"}, {"batch.too_long=keep_start", "validate.max_length=50"})), 0,
                         {"to fit validate.max_length (50)"}));
}

TEST_F(SideMatters, ASignalCutsAValidationShortAndTheNextStartMakesUpForIt) {
  for (const char* name : {"valid.src", "valid.tgt"}) write(name, random_lines(8000, 1));
  const Words command = with_settings({"run"}, {"validate.metric=bleu", "validate.beam=4", "train.until=5 steps"});
  Process first = start(command);
  first.await_log("step 5  loss");
  first.signal(SIGTERM);
  EXPECT_TRUE(fails_with(first.wait(), 128 + SIGTERM, {"the validation of step 5 is cut short"}));
  EXPECT_EQ(newest_step(), 5);
  Process second = start(command);
  second.await_log("valid.pairs: BLEU");
  second.signal(SIGTERM);
  EXPECT_EQ(second.wait().status, 128 + SIGTERM);
  EXPECT_EQ(report()["status"], "interrupted");
  EXPECT_TRUE(metrics("valid").empty());
  succeed(command);
  EXPECT_EQ(report()["best_step"], 5);
  EXPECT_EQ(metrics("valid").size(), 1);
}

TEST_F(SideMatters, AHangUpSavesUnlessItIsIgnored) {
  Process plain = spawn({"env", "--default-signal=HUP", program_path(), "run", "--set", forever}, {});
  plain.await_log("step 5  loss");
  plain.signal(SIGHUP);
  EXPECT_EQ(plain.wait().status, 128 + SIGHUP);
  EXPECT_GE(newest_step(), 5);

  Process detached = spawn({"nohup", program_path(), "run", "--restart", "--set", forever}, {});
  detached.await_log("step 5  loss");
  detached.signal(SIGHUP);
  const size_t logged = lines_of(detached.log()).size();
  detached.await([&] { return lines_of(detached.log()).size() > logged + 20; });
  detached.signal(SIGTERM);
  EXPECT_EQ(detached.wait().status, 128 + SIGTERM);
}

TEST_F(SideMatters, TensorBoardTheProfileAndTheLogMayFail) {
  write("runs/job/tensorboard", "a file in the folder's place");
  fs::create_symlink("/dev/full", path("runs/job/train.log"));
  write("runs/job/profile.json/notes", "a folder in the file's place");
  EXPECT_TRUE(
      fails_with(run({"run"}), 0,
                 {"going on without TensorBoard", "going on without the log's file", "going on without the profile"}));
  EXPECT_EQ(report()["status"], "finished");
  EXPECT_EQ(newest_step(), 20);
  EXPECT_TRUE(exists("runs/job/profile.json/notes"));
}

TEST_F(SideMatters, ASaveThatFailsLeavesAReportAndNoRemains) {
  EXPECT_EQ(shell("ulimit -f 16; $FLOWTRAIN run").status, 1);
  EXPECT_EQ(report()["status"], "failed");
  EXPECT_THAT(list("runs/job/checkpoints"), testing::IsEmpty());
}

TEST_F(SideMatters, ADiskWithNoLinksAndNoLocksTrainsResumesAndServes) {
  const Environment bare{{"LD_PRELOAD", FLOWTRAIN_BARE_DISK}};
  const Outcome outcome = succeed({"run"}, bare);
  EXPECT_TRUE(mentions(outcome.err, {"cannot lock", "going on without the links"}));
  EXPECT_TRUE(mentions(outcome.out, {"checkpoints/step-20\n"}));
  EXPECT_TRUE(mentions(succeed({"run", "--set", "train.until=40 steps"}, bare).err, {"resuming from step 20"}));
  EXPECT_THAT(list("runs/job/checkpoints"), testing::ElementsAre("step-20", "step-40"));
  succeed(with_settings({"run"}, {"train.until=40 steps", "output=linked"}));
  for (const char* model : {"runs/job", "runs/job/checkpoints/best", "runs/job/checkpoints/last"})
    EXPECT_EQ(translate(model).out, translate("linked").out) << model;
}

TEST_F(SideMatters, ACopysOwnJobTrainsTheCopyWhateverBecameOfItsLinks) {
  succeed({"run"});
  for (const std::string copying :
       {"cp -a runs/job copy", "cp -rL runs/job copy", "cp -a runs/job copy; rm copy/checkpoints/{best,last}"}) {
    ASSERT_EQ(shell("rm -rf copy; " + copying).status, 0);
    EXPECT_EQ(translate("copy").out, translate("runs/job").out);
    succeed(with_settings({"run", "copy/job.toml"}, {"train.until=30 steps", "checkpoint.keep=1"}));
    EXPECT_EQ(report("copy")["steps"], 30);
    EXPECT_EQ(fs::read_symlink(path("copy/checkpoints/last")), "step-30");
    EXPECT_EQ(newest_step(), 20);
  }
}

TEST_F(SideMatters, AModelLoadsBesideALiveRunThatPrunes) {
  Process live = start(with_settings({"run", "--unset", "valid"},
                                     {forever, "checkpoint.keep=1", "checkpoint.every=1 step", "resources.threads=1"}));
  live.await([&] { return exists("runs/job/checkpoints/best"); });
  const Outcome outcome =
      shell("for try in $(seq 30); do echo oak | $FLOWTRAIN translate runs/job --max-tokens 1 || exit; done");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_F(SideMatters, AnAverageMayGoIntoAnEmptyFolder) {
  succeed({"run", "--set", "checkpoint.every=10 steps"});
  fs::create_directory(path("mean"));
  const Words command{"average", "runs/job/checkpoints/step-10", "runs/job/checkpoints/step-20", "--output", "mean"};
  succeed(command);
  EXPECT_EQ(lines_of(translate("mean").out).size(), 20);
  EXPECT_TRUE(fails_with(run(command), 2, {"not an empty folder"}));
}

TEST_F(SideMatters, ClosedDescriptorsSendNothingToOtherFiles) {
  EXPECT_TRUE(fails_with(shell("$FLOWTRAIN feed --report fed.json >&-"), 1, {"standard output"}));
  EXPECT_FALSE(exists("fed.json") && mentions(read("fed.json"), {"oak"}));
  shell("$FLOWTRAIN run <&- >&- 2>&-");
  EXPECT_EQ(metrics("train").size(), 4);
  EXPECT_EQ(report()["status"], "finished");
}

}  // namespace
}  // namespace flowtrain::test
