// Muon, the schedules that end in a line, the presets, and a run that goes on or branches.

#include <fmt/format.h>

#include <set>

#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

class Recipe : public testing::Test, public Sandbox {
 protected:
  Recipe() {
    write("a.txt", random_lines(400, 1));
    write("b.txt", random_lines(400, 2));
    write("job.toml", R"(
data.b.files = "b.txt"
valid.v.files = "a.txt"
vocab.kind = "char"
batch = { tokens = 64, length = 16, pool = 1000 }
model = { preset = "qwen3", layers = 1, dim = 16 }
optimizer = { kind = "muon", rate = 0.01 }
train = { until = "10 steps", log_every = "1 step" }
validate = { max_records = 10, samples = 0 }
)");
  }

  Outcome train(const Words& settings) const { return succeed(with_settings({"run"}, settings)); }
  std::string weights(const std::string& output) const { return read(output + "/checkpoints/last/model.safetensors"); }

  /// Each step's rate, as a share of the peak.
  std::vector<double> rates(const std::string& output) const {
    std::vector<double> all;
    for (const Json& line : metrics("train", output)) all.push_back(line["rate"].get<double>() / 0.01);
    return all;
  }
};

TEST_F(Recipe, MuonResumesExactlyAndTrainsAlikeOnSeveralDevices) {
  train({"output=whole", "optimizer.ema=0.9"});
  train({"optimizer.ema=0.9", until(4)});
  EXPECT_TRUE(mentions(train({"optimizer.ema=0.9"}).err, {"resuming from step 4"}));
  EXPECT_EQ(weights("runs/job"), weights("whole"));
  train({"output=three", "optimizer.ema=0.9", "resources.devices=['cpu', 'cpu', 'cpu']"});
  EXPECT_TRUE(trained_alike(*this, "three", "whole", 1e-3));
}

TEST_F(Recipe, MuonIsRefusedWithNoMatrixAndWarnsAfterAdam) {
  EXPECT_TRUE(fails_with(run({"run", "--set", "model={kind='lstm'}"}), 2, {"job.toml:7", "recurrent model has none"}));
  train({"output=muon", until(1)});
  train({"output=adam", until(1), "optimizer.kind=adam"});
  EXPECT_TRUE(fails_with(run(with_settings({"run"}, {"model.from=muon", "model.lora.rank=2"})), 2, {"LoRA freezes"}));
  EXPECT_TRUE(mentions(train({"model.from=adam", until(1)}).err, {"warning", "trained with \"adam\""}));
  EXPECT_FALSE(mentions(train({"model.from=muon", until(1), "output=again"}).err, {"Muon is known"}));
}

TEST_F(Recipe, LinearAndWsdFallInALineWhoseLastStepStillMoves) {
  train({"output=linear", "optimizer.schedule=linear", "optimizer.warmup=2 steps", until(6)});
  EXPECT_THAT(rates("linear"), Pointwise(DoubleNear(1e-9), {0.5, 1., 1., 0.75, 0.5, 0.25}));
  for (const char* cooldown : {"0.4", "4 steps"}) {
    succeed(
        with_settings({"run", "--restart"}, {"optimizer.schedule=wsd", std::string("optimizer.cooldown=") + cooldown,
                                             "optimizer.min_rate=0.002", "optimizer.warmup=2 steps"}));
    EXPECT_THAT(rates("runs/job"), Pointwise(DoubleNear(1e-9), {0.5, 1., 1., 1., 1., 1., 1., 0.8, 0.6, 0.4}));
  }
  for (const Words& each :
       {Words{"11 steps", "longer than the run"}, {"1.5", "longer than the run"}, {"1 epoch", "another unit"}}) {
    EXPECT_TRUE(fails_with(run(with_settings({"check"}, {"optimizer.schedule=wsd", "optimizer.cooldown=" + each[0]})),
                           2, {"optimizer.cooldown", each[1]}));
  }
}

TEST_F(Recipe, ABranchFromTheLastFlatCheckpointIsTheLongerRun) {
  const Words wsd{"optimizer.schedule=wsd", "optimizer.cooldown=4 steps", "checkpoint.keep=1",
                  "checkpoint.every=1 step"};
  const auto with = [&](const Words& more) { return succeed(with_settings(with_settings({"run"}, wsd), more)); };
  with({"output=long", until(30)});
  with({});
  with({"output=branch", until(30), "train.branch_from=runs/job/checkpoints/step-6"});
  EXPECT_EQ(weights("branch"), weights("long"));
  EXPECT_EQ(report("branch")["data_digest"], report("long")["data_digest"]);
  EXPECT_EQ(metrics("train", "branch").front()["step"], 7);
  for (const std::string restart : {"--restart", "--set=seed=1"})
    EXPECT_TRUE(fails_with(run({"run", restart, "--set", "train.branch_from=runs/job"}), 2, {"--set output=DIR"}));
  EXPECT_TRUE(mentions(with({until(30)}).err, {"jumps back to the peak", "step-6"}));
  EXPECT_TRUE(fails_with(run(with_settings({"run"}, {"output=other", "train.branch_from=long"})), 2,
                         {"already at this job's end"}));
  EXPECT_TRUE(
      fails_with(run(with_settings({"run"}, {"output=other", "train.branch_from=long", "seed=2"})), 2, {"seed was 1"}));
}

TEST_F(Recipe, ARunGoesOnIntoACoolDownOnADatasetThatItLacked) {
  train({until(20)});
  write("cool.toml", read("job.toml") + R"(
data.a.files = "a.txt"
stage = [{ name = "flat", mix = { b = 1 }, until = "20 steps" }, { name = "cool", mix = { a = 1 }, until = "4 steps" }]
)");
  const auto cool = [&](const Words& settings) {
    return run(with_settings({"run", "cool.toml", "--unset", "train.until", "--set", "optimizer.schedule=wsd", "--set",
                              "optimizer.cooldown=4 steps"},
                             settings));
  };
  EXPECT_TRUE(fails_with(cool({"output=runs/job", "stage.flat.mix.a=1"}), 2, {"stage.flat.mix.a was not set"}));
  EXPECT_TRUE(fails_with(cool({"output=runs/job", "stage.flat.batch_tokens=32"}), 2, {"stage.flat.batch_tokens"}));
  EXPECT_TRUE(fails_with(cool({"output=branch", "train.branch_from=runs/job"}), 0, {"resuming from step 20"}));
  EXPECT_THAT(rates("branch"), Pointwise(DoubleNear(1e-9), {1., 0.75, 0.5, 0.25}));
  const Json stages = report("branch")["stages"];
  EXPECT_EQ(stages[0]["steps"], 20);
  EXPECT_EQ(stages[0]["data"]["b"]["share_of_tokens"], 1);
  EXPECT_EQ(stages[1]["data"]["a"]["share_of_tokens"], 1);
  // A resume in place does the same, and so does one that ends the flat stage later.
  EXPECT_EQ(cool({"output=later", "train.branch_from=runs/job", "stage.flat.until=57 steps"}).status, 0);
  EXPECT_EQ(report("later")["steps"], 61);
  EXPECT_EQ(cool({"output=runs/job"}).status, 0);
  EXPECT_EQ(weights("runs/job"), weights("branch"));
}

TEST_F(Recipe, AStageUnderWayCanBeEndedInAnyUnitEvenBehindTheRun) {
  write("job.toml",
        read("job.toml") + R"(stage = [{ name = "long", until = "9 epochs" }, { name = "last", until = "3 steps" }])");
  train({"output=first", until(40)});
  for (const auto& [end, steps] :
       {std::pair("40 steps", 43), {"7 steps", 43}, {"1 records", 43}, {"3200 tokens", 53}}) {
    succeed({"run", "--restart", "--unset", "train.until", "--set", "train.branch_from=first", "--set",
             std::string("stage.long.until=") + end});
    EXPECT_NEAR(report()["steps"], steps, steps == 43 ? 0 : 1) << end;
    EXPECT_EQ(report()["stages"][1]["steps"], 3) << end;
  }
}

TEST_F(Recipe, AStageThatIsShortenedEndsAlikeWhereverTheBlocksWereCut) {
  write("b.txt", random_lines(9000, 2));
  write(
      "job.toml",
      read("job.toml") +
          R"(stage = [{ name = "one", until = "2 steps" }, { name = "two", until = "1 epoch" }, { name = "last", until = "3 steps" }])");
  for (const std::string layout : {"blocks", "sentences"}) {
    const Words shape{"batch.layout=" + layout, "batch.length=64", "batch.tokens=4096", "batch.pool=8192"};
    const auto with = [&](const Words& more) {
      return run(with_settings(with_settings({"run", "--restart"}, shape), more));
    };
    // The stops lie in the second stage's first pool, inside a later one, and between two.
    for (const int step : {3, 51, 52}) {
      with({"output=small", until(step), "resources.memory=12 MiB"});
      with({"output=large", until(step)});
      for (const std::string& end :
           {fmt::format("{} steps", step - 2), std::string("100 records"), std::string("0.6 epochs")}) {
        std::set<Json> digests;
        for (const std::string origin : {"small", "large"}) {
          EXPECT_EQ(
              with({"train.branch_from=" + origin, until(999), "stage.two.until=" + end, "stage.one.until=1 epoch"})
                  .status,
              0);
          EXPECT_EQ(report()["stages"][2]["steps"], 3);
          EXPECT_TRUE(end.ends_with("epochs") || report()["steps"] == step + 3) << layout << step << end;
          digests.insert(report()["data_digest"]);
        }
        EXPECT_EQ(digests.size(), 1) << layout << step << end;
      }
    }
  }
}

TEST_F(Recipe, AStoredRunWithMuonAndStagesOfStepsGoesOnAsItWouldHave) {
  std::filesystem::copy(source_path("tests/fixtures/format-2-muon"), path("old"),
                        std::filesystem::copy_options::recursive);
  EXPECT_TRUE(mentions(succeed({"run", "old/job.toml"}).err, {"resuming from step 3\n"}));
  EXPECT_EQ(report("old/run")["data_digest"], "58d6370b74b81c8a");
  EXPECT_NEAR(metrics("train", "old/run").back()["loss"], 1.93052, 1e-3);
}

TEST_F(Recipe, APresetsSizesFollowFromItsLayersAndEachExports) {
  for (const std::string preset : {"gpt2", "llama", "qwen3"}) {
    train({"output=" + preset, until(1), "vocab={kind='bpe', size=280}", "model={preset='" + preset + "', layers=3}"});
    EXPECT_TRUE(mentions(read(preset + "/job.toml"), {"dim = 192", "heads = 3", "\ndropout = 0", "normal = 0.02",
                                                      preset == "gpt2" ? "ffn = 768" : "ffn = 512"}));
    succeed({"export", preset, "--to", "gguf", preset + "-gguf"});
    succeed({"export", preset, "--to", "huggingface", preset + "-hf"});
    EXPECT_EQ(json(preset + "-hf/config.json")["model_type"], preset);
  }
}

TEST_F(Recipe, TheSampleLearnsItsDates) {
  succeed({"init", "--for", "pretraining", "sample"});
  succeed({"run", "sample/job.toml"});
  EXPECT_GT(report("sample/runs/job")["valid"]["quiz"]["choice_accuracy"], 0.9);
  EXPECT_THAT(
      succeed({"generate", "sample/runs/job", "--prompt", "Today is the third of May, nineteen eighty-four, or"}).out,
      testing::StartsWith(" 1984-05-03"));
}

}  // namespace
}  // namespace flowtrain::test
