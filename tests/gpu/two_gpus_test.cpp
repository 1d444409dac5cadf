// Whole runs on two emulated GPUs.

#include "tests/gpu/emulation.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

class TwoGpus : public testing::Test, public Sandbox {
 protected:
  void SetUp() override {
    if (!has_nccl) GTEST_SKIP() << "the build has no nccl.h";
    write_language_model_job(*this);
  }

  /// An LSTM's checks at the start are the quickest.
  Words command(const std::string& output, const Words& settings = {}) const {
    const Words common{"output=" + output, "train.precision=fp32", "train.log_every=1 step", "train.until=6 steps",
                       "validate.samples=1"};
    return with_settings(with_settings(with_settings({"run"}, model), common), settings);
  }

  Words model = lstm_settings;
};

TEST_F(TwoGpus, ATransformerTrainsAsOnOneCpu) {
  write_translation_job(*this);
  model = {};
  succeed(command("cpu"));
  EXPECT_TRUE(mentions(succeed(command("gpus"), emulated("gpus=2")).err, {"chose cuda:0, cuda:1", "train:cuda1"}));
  EXPECT_TRUE(trained_alike(*this, "gpus", "cpu", 1e-4));
  EXPECT_THAT(json("gpus/checkpoints/last/state.json")["device_choices"], testing::Contains("nccl: on"));
}

TEST_F(TwoGpus, AStreamTrainsAsOnOneCpuAndResumesToTheSameBytes) {
  succeed(command("cpu"));
  succeed(command("gpus"), emulated("gpus=2"));
  EXPECT_TRUE(trained_alike(*this, "gpus", "cpu", 1e-4));

  // A run that loses a link ends, and keeps its checkpoint. A step is three sums, after two at the start.
  // That checkpoint comes from an earlier start, since a failure may overtake a save that has not yet begun.
  succeed(command("broken", {"train.until=2 steps"}), emulated("gpus=2"));
  const Words broken = command("broken", {"checkpoint.every=2 steps"});
  EXPECT_TRUE(fails_with(run(broken, emulated("gpus=2,nccl_fails_at=7")), 1, {"ncclAllReduce failed"}));
  EXPECT_TRUE(mentions(succeed(broken, emulated("gpus=2")).err, {"resuming from step 2"}));
  EXPECT_TRUE(read("broken/checkpoints/last/model.safetensors") == read("gpus/checkpoints/last/model.safetensors"));
}

TEST_F(TwoGpus, ShardedStateTrainsAsOnOneCpuAndResumesOnAnyDevices) {
  write_translation_job(*this);
  model = {"optimizer={kind='muon', schedule='constant', warmup='2 steps', ema=0.5}", "validate.every=2 steps",
           "resources.shard=optimizer"};
  succeed(command("cpu"));
  EXPECT_TRUE(mentions(succeed(command("moved", {"train.until=2 steps"}), emulated("gpus=3")).err, {"sharded over 3"}));
  succeed(command("moved", {"train.until=4 steps", "resources.kernels=plain"}), emulated("gpus=2"));
  succeed(command("moved"));
  EXPECT_TRUE(trained_alike(*this, "moved", "cpu", 1e-3));
}

TEST_F(TwoGpus, ShardedStateInBf16WithNarrowSumsSurvivesALostLink) {
  model.insert(model.end(), {"optimizer.ema=0.5", "validate.every=2 steps", "checkpoint.every=2 steps",
                             "resources.shard=optimizer"});
  succeed(command("cpu"));
  const Words narrow{"train.precision=bf16", "resources.gradient_sums=bf16"};
  succeed(command("gpus", narrow), emulated("gpus=2"));
  EXPECT_TRUE(trained_alike(*this, "gpus", "cpu", 3e-2));
  EXPECT_TRUE(fails_with(run(command("broken", narrow), emulated("gpus=2,nccl_fails_at=40")), 1, {"failed"}));
  EXPECT_TRUE(mentions(succeed(command("broken", narrow), emulated("gpus=2")).err, {"resuming from step"}));
  for (const std::string file : {"/checkpoints/last/model.safetensors", "/checkpoints/last/optimizer.safetensors"})
    EXPECT_TRUE(read("broken" + file) == read("gpus" + file)) << file;
}

TEST_F(TwoGpus, CheckPlansWhatShardedGpusAllocate) {
  write("words.txt", "ash\nelm\n");
  model = {"model={preset='llama', layers=2}", "batch={length=16, sequences=2}", "resources.shard=optimizer",
           "vocab={kind='word', file='words.txt', max_unknown=1}"};
  // Two sizes are compared, since the libraries' own buffers count among the plan's reserve.
  double planned = 0;
  double allocated = 0;
  for (const auto& [dim, sign] : {std::pair("64", -1), {"256", 1}}) {
    Words words = command(dim, {std::string("model.dim=") + dim, "train.precision=bf16", "train.until=1 step",
                                "validate.samples=0", "validate.max_records=2"});
    succeed(words, emulated("gpus=2,peak=peak"));
    allocated += sign * std::stod(read("peak")) / 2;
    words.front() = "check";
    words.insert(words.end(), {"--json", "--devices", "2", "--device-memory", "8 GiB"});
    const Json plan = Json::parse(succeed(words).out)["memory"]["plan"];
    planned += sign * (plan["weights_bytes"].get<double>() + plan["activations_bytes"].get<double>());
  }
  RecordProperty("ratio", std::to_string(planned / allocated));
  EXPECT_GT(planned, 1e7);
  EXPECT_NEAR(planned / allocated, 1, 0.15);
}

TEST_F(TwoGpus, AnOldNcclIsNamedAndTheNextStartTriesAgain) {
  EXPECT_TRUE(mentions(succeed(command("gpus", {"train.until=1 step"}), emulated("gpus=2,nccl_version=2708")).err,
                       {"NCCL 2.7.8 is too old", "2.14.0 or later"}));
  EXPECT_TRUE(mentions(succeed(command("gpus", {"train.until=2 steps"}), emulated("gpus=2")).err,
                       {"nccl was off at the checkpoint"}));
  EXPECT_THAT(json("gpus/checkpoints/last/state.json")["device_choices"], testing::Contains("nccl: on"));
}

TEST_F(TwoGpus, HostMemoryTakesOverFromAnNcclThatIsWrongOrHangs) {
  succeed(command("cpu"));
  for (const std::string fault : {"wrong", "hang"}) {
    const Outcome outcome = succeed(command(fault, {"resources.timeout=1 s"}), emulated("gpus=2,nccl=" + fault));
    EXPECT_TRUE(mentions(outcome.err, {"the fast path nccl is turned off"}));
    EXPECT_TRUE(trained_alike(*this, fault, "cpu", 1e-4));
  }
}

TEST_F(TwoGpus, NcclSumsInBucketsAndRefusesRanksThatDisagree) {
  const Outcome outcome =
      spawn({FLOWTRAIN_CUDA_TESTS, "--gtest_filter=Nccl.*", "--gtest_also_run_disabled_tests"}, emulated("gpus=2"))
          .wait();
  EXPECT_TRUE(fails_with(outcome, 0, {"the same collectives, in the same order"})) << outcome.out;
  EXPECT_TRUE(mentions(outcome.out, {"PASSED  ] 2 tests"}));
}

}  // namespace
}  // namespace flowtrain::test
