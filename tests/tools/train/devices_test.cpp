// Several CPU devices, and several ranks.

#include <csignal>

#include <thread>
#include "tests/support/corpora.h"
#include "tests/support/ranks.h"

namespace flowtrain::test {
namespace {

const std::string three = "resources.devices=['cpu', 'cpu', 'cpu']";

class Devices : public testing::Test, public Sandbox {
 protected:
  Devices() { write_translation_job(*this); }

  void use_model(const Words& settings) {
    write_language_model_job(*this);
    model_ = settings;
  }

  Words command(const Words& settings) const {
    return with_settings(
        with_settings({"run", "--set", "train.log_every=1 step", "--set", "validate.every=10 steps"}, model_),
        settings);
  }

  Process launch(const std::array<Words, 2>& settings) const {
    return launch_ranks(*this, {command(settings[0]), command(settings[1])});
  }
  Process launch_both(const Words& settings) const { return launch({settings, settings}); }
  Outcome succeed_on_ranks(const Words& settings) const {
    Outcome outcome = launch_both(settings).wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  /// Sends it to one rank of a run that has saved, and waits for the run's end.
  Outcome after_signal(int rank, int signal) const {
    Process ranks = launch_both({forever, "checkpoint.every=3 steps", "resources.timeout=3 s"});
    ranks.await([&] { return exists("runs/job/checkpoints/last"); });
    kill(std::stoi(read("pid-" + std::to_string(rank))), signal);
    return ranks.wait();
  }

  void expect_exact_resume_on_ranks() const {
    const int step = newest_step();
    const std::string until = "train.until=" + std::to_string(step + 4) + " steps";
    EXPECT_TRUE(mentions(succeed_on_ranks({until}).err, {"resuming from step " + std::to_string(step)}));
    succeed_on_ranks({until, "output=unbroken"});
    expect_same_bytes("unbroken");
  }

  void expect_same_bytes(const std::string& other) const {
    for (const std::string file : {"/checkpoints/last/model.safetensors", "/checkpoints/last/optimizer.safetensors"}) {
      EXPECT_TRUE(read("runs/job" + file) == read(other + file)) << file;
    }
  }

  void expect_any_devices_to_train_alike() const {
    succeed(command({"output=one"}));
    succeed(command({"output=two", "resources.devices=['cpu', 'cpu']"}));
    succeed(command({three}));
    succeed_on_ranks({"output=ranks"});
    EXPECT_EQ(launch({Words{"output=mixed"}, Words{three}}).wait().status, 0);
    for (const char* output : {"two", "runs/job", "ranks", "mixed"})
      EXPECT_TRUE(trained_alike(*this, output, "one", 1e-4));

    succeed(command({"output=moved", "train.until=10 steps"}));
    EXPECT_TRUE(mentions(succeed(command({"output=moved", three})).err, {"from step 10", "from 1 device to 3"}));
    EXPECT_TRUE(trained_alike(*this, "moved", "one", 1e-4));
    succeed_on_ranks({"output=back", "train.until=10 steps"});
    succeed(command({"output=back"}));
    EXPECT_TRUE(trained_alike(*this, "back", "one", 1e-4));

    succeed(command({"output=resumed", "train.until=11 steps", three}));
    EXPECT_TRUE(mentions(succeed(command({"output=resumed", three})).err, {"from step 11"}));
    expect_same_bytes("resumed");
  }

 private:
  Words model_;
};

TEST_F(Devices, ATransformerTrainsAlikeOnAny) { expect_any_devices_to_train_alike(); }

TEST_F(Devices, AnLstmsStreamTrainsAlikeOnAny) {
  use_model(lstm_settings);
  expect_any_devices_to_train_alike();
}

TEST_F(Devices, ElmoTrainsAlikeOnAny) {
  use_model(elmo_settings);
  expect_any_devices_to_train_alike();
}

TEST_F(Devices, ThereMayBeMoreOfThemThanRecordsInABatchOrASet) {
  write("one.tsv", "ash elm\telm ash\n");
  const Words small{"valid.pairs={files='one.tsv'}", "test.pairs={files='one.tsv'}", "batch.sequences=2",
                    "validate.metric=chrf"};
  succeed(with_settings(command(small), {"output=one"}));
  succeed(with_settings(command(small), {three}));
  Words on_ranks = small;
  on_ranks.insert(on_ranks.end(), {three, "output=ranks"});
  succeed_on_ranks(on_ranks);
  for (const char* output : {"runs/job", "ranks"}) {
    EXPECT_TRUE(trained_alike(*this, output, "one", 1e-4));
    EXPECT_EQ(report(output)["test"]["pairs"]["chrf"], report("one")["test"]["pairs"]["chrf"]);
  }
}

TEST_F(Devices, EachHasANodeBehindItsOwnBuffer) {
  EXPECT_TRUE(mentions(succeed({"graph", "--dot", "--set", three}).out,
                       {R"("batch" -> "train:cpu0")", R"("batch" -> "train:cpu2")"}));
  EXPECT_TRUE(mentions(succeed({"profile", "--set", three}).out, {"train:cpu2"}));
  EXPECT_TRUE(fails_with(run(command({"resources.devices=['cpu', 'cuda:0']"})), 2, {"only one kind"}));
  EXPECT_TRUE(fails_with(run(command({"resources.devices=['cuda:1', 'cuda:1']"})), 2, {"twice"}));
}

TEST_F(Devices, AFaultInTheDataOrAGradientEndsAllOfThem) {
  EXPECT_TRUE(fails_with(run(command({three, "optimizer={kind='sgd', rate=1e38}"})), 1, {"not finite"}));
  EXPECT_TRUE(fails_with(launch_both({"optimizer={kind='sgd', rate=1e38}", "output=ranks"}).wait(), 1, {"not finite"}));
  write("words.txt", "ash\n");
  write("train.src", random_lines(3000, 1));
  write("train.tgt", random_lines(2999, 1));
  const Words late{three,
                   forever,
                   "output=late",
                   "vocab.file=words.txt",
                   "vocab.max_unknown=1",
                   "data.pairs.shuffle=none",
                   "node.read.buffer=2 KiB"};
  EXPECT_TRUE(fails_with(run(command(late)), 1, {"2,999 lines"}));
}

TEST_F(Devices, RanksThatDifferAreRefusedByName) {
  EXPECT_TRUE(fails_with(launch({Words{}, Words{"optimizer.rate=0.5"}}).wait(), 2,
                         {"rank 1 (", "optimizer.rate is 0.5 here, and 0.01 there"}));
  EXPECT_FALSE(exists("runs"));
  for (const char* name : {"job.toml", "train.src", "train.tgt", "valid.src", "valid.tgt"})
    write(std::string("rank-1/") + name, read(name));
  succeed_on_ranks({});
  EXPECT_FALSE(exists("rank-1/runs"));
  EXPECT_TRUE(mentions(succeed_on_ranks({}).out, {"already finished"}));
  write("rank-1/train.src", random_lines(200, 5));
  EXPECT_TRUE(fails_with(launch_both({"output=other"}).wait(), 2, {"rank 1 (", "data.pairs.source is"}));
}

TEST_F(Devices, RanksWhoseFilesDifferInTheMiddleAreFoundOut) {
  use_model({"train.until=1 epoch", "batch={sequences=512, length=16}"});
  write("letters.txt", "a\ne\n");
  for (const char* name : {"job.toml", "valid.txt", "letters.txt"}) write(std::string("rank-1/") + name, read(name));
  write("train.txt", random_lines(2500, 1) + "a\n" + random_lines(2500, 2));
  write("rank-1/train.txt", random_lines(2500, 1) + "Z\n" + random_lines(2500, 2));
  EXPECT_TRUE(fails_with(launch_both({}).wait(), 2, {"rank 1 (", "the hash of the vocabulary"}));
  EXPECT_TRUE(fails_with(launch_both({"vocab.file=letters.txt", "vocab.max_unknown=1"}).wait(), 1,
                         {"rank 1 (", "has other data"}));
}

TEST_F(Devices, ASignalToOneRankSavesAndStopsAll) {
  use_model(lstm_settings);
  EXPECT_EQ(after_signal(1, SIGTERM).status, 128 + SIGTERM);
  EXPECT_EQ(report()["status"], "interrupted");
  expect_exact_resume_on_ranks();
}

TEST_F(Devices, TheSignalThatMpirunPassesOnSavesAndStopsAll) {
  Process ranks = launch_both({forever});
  ranks.await_log("step 2 ");
  ranks.signal(SIGUSR1);
  EXPECT_EQ(ranks.wait().status, 128 + SIGUSR1);
  EXPECT_EQ(report()["steps"], json("runs/job/checkpoints/last/state.json")["step"]);
}

TEST_F(Devices, AKilledRankEndsTheRun) {
  EXPECT_TRUE(fails_with(after_signal(1, SIGKILL), 128 + SIGKILL, {"rank 1"}));
  expect_exact_resume_on_ranks();
}

TEST_F(Devices, AStoppedRankEndsTheRunByName) {
  EXPECT_TRUE(fails_with(after_signal(1, SIGSTOP), 1, {"rank 1 (", "silent for 3 s"}));
  EXPECT_EQ(report()["status"], "failed");
  expect_exact_resume_on_ranks();
  std::filesystem::remove_all(path("runs"));
  EXPECT_TRUE(fails_with(after_signal(0, SIGSTOP), 1, {"rank 0 (", "silent for 3 s"}));
}

TEST_F(Devices, ARankThatIsSlowIsWaitedForAndTheClockIsShared) {
  use_model({"resources.timeout=2 s", "train.until=0.3 s", "validate.every=0.07 s", "checkpoint.every=0.05 s",
             "vocab.file=letters.txt", "vocab.max_unknown=1", "data.text.shuffle=global"});
  write("letters.txt", "a\ne\n");
  for (const char* name : {"job.toml", "valid.txt", "letters.txt"}) write(std::string("rank-1/") + name, read(name));
  Process writers = spawn(
      {"/bin/bash", "-c",
       "mv train.txt all; mkfifo train.txt rank-1/train.txt; cat all > train.txt; sleep 5; cat all > rank-1/train.txt"},
      {});
  writers.await([&] { return exists("rank-1/train.txt"); });
  succeed_on_ranks({});
  EXPECT_EQ(report()["reason"], "until");
}

TEST_F(Devices, ALauncherThatBindsARankToOneCoreGetsAWarning) {
  if (std::thread::hardware_concurrency() <= 1) GTEST_SKIP() << "there is only one core";
  const Outcome outcome =
      shell("mpirun --allow-run-as-root --oversubscribe --bind-to hwthread:overload-allowed -n 2 $FLOWTRAIN run");
  EXPECT_TRUE(fails_with(outcome, 0, {"bound rank 1 to one core", "--bind-to none"}));
}

}  // namespace
}  // namespace flowtrain::test
