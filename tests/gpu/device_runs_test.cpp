// Whole runs on the emulated device.

#include <csignal>

#include "tests/gpu/emulation.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

Words run_on(const std::string& device, const std::string& output, Words settings = {}) {
  settings.insert(settings.begin(), {"resources.devices=" + device, "output=" + output, "train.log_every=1 step"});
  return with_settings({"run"}, settings);
}

/// A gradient is rougher than its loss, since rounding can put a ReLU on its other side.
void expect_same_losses(const Sandbox& sandbox, const std::string& got, const std::string& wanted, double tolerance) {
  const std::vector<Json> ours = sandbox.metrics("", got);
  const std::vector<Json> theirs = sandbox.metrics("", wanted);
  ASSERT_EQ(ours.size(), theirs.size());
  ASSERT_GT(ours.size(), 2);
  for (size_t i = 0; i < ours.size(); ++i) {
    for (const auto& [key, slack] : {std::pair("loss", 1), std::pair("gradient_norm", 10)}) {
      if (!theirs[i].contains(key)) continue;
      EXPECT_NEAR(ours[i][key].get<double>() / theirs[i][key].get<double>(), 1, slack * tolerance) << ours[i];
    }
  }
}

Words choices_of(const Sandbox& sandbox, const std::string& output) {
  return sandbox.json(output + "/checkpoints/last/state.json")["device_choices"];
}

/// A language model whose sequences are long enough for cuDNN.
Words long_sequences(const Sandbox& sandbox) {
  write_language_model_job(sandbox);
  return {"batch.length=256", "batch.sequences=1", "batch.pool=1024", "model.attention_dropout=0",
          "train.until=3 steps"};
}

void expect_cpu_losses_and_exact_resume(const Sandbox& sandbox, const std::string& precision, double tolerance) {
  sandbox.succeed(run_on("cpu", "cpu"));
  sandbox.succeed(run_on("auto", "whole", {precision}), emulated());
  expect_same_losses(sandbox, "whole", "cpu", tolerance);
  EXPECT_EQ(sandbox.report("whole")["data_digest"], sandbox.report("cpu")["data_digest"]);
  EXPECT_TRUE(mentions(sandbox.read("whole/train.log"), {"chose cuda:0", "emulated GPU", "cuBLASLt", "two streams"}));
  EXPECT_TRUE(mentions(sandbox.read("whole/profile.json"), {"train:cuda0"}));

  const Words command = run_on("cuda:0", "broken", {precision, "checkpoint.every=3 steps"});
  {
    Process first = sandbox.start(command, emulated());
    first.await([&] { return sandbox.exists("broken/checkpoints/last"); });
    first.signal(SIGKILL);
    first.wait();
  }
  const int newest = sandbox.newest_step("broken");
  ASSERT_LT(newest, sandbox.report("whole")["steps"]);
  EXPECT_TRUE(
      mentions(sandbox.succeed(command, emulated()).err, {"resuming from step " + std::to_string(newest) + "\n"}));
  const std::string weights = "/checkpoints/last/model.safetensors";
  EXPECT_TRUE(sandbox.read("broken" + weights) == sandbox.read("whole" + weights));
}

TEST(DeviceRun, TranslationInBf16FollowsTheCpuAndResumesExactly) {
  const Sandbox sandbox;
  write_translation_job(sandbox);
  expect_cpu_losses_and_exact_resume(sandbox, "train.precision=auto", 5e-3);
}

TEST(DeviceRun, LanguageModelInFp32FollowsTheCpuAndResumesExactly) {
  const Sandbox sandbox;
  write_language_model_job(sandbox);
  expect_cpu_losses_and_exact_resume(sandbox, "train.precision=fp32", 1e-5);
}

TEST(DeviceRun, LoraOnInt8WeightsFollowsTheCpuAndResumesExactly) {
  const Sandbox sandbox;
  sandbox.write("train.txt", random_lines(60, 1));
  sandbox.write("job.toml", "model.from = " + Json(source_path("tests/references/qwen3")).dump() + R"(
model.weights = "int8"
model.lora = { rank = 3, dropout = 0.1 }
data.text.files = "train.txt"
batch = { length = 16, sequences = 2 }
optimizer.state = "bf16"
train = { until = "12 steps", recompute = true }
)");
  expect_cpu_losses_and_exact_resume(sandbox, "train.precision=auto", 2e-2);
}

TEST(DeviceRun, LongSequencesTakeEveryFastPath) {
  if (!has_cudnn) GTEST_SKIP() << "built without cuDNN";
  const Sandbox sandbox;
  const Words settings = long_sequences(sandbox);
  sandbox.succeed(run_on("cpu", "cpu", settings));
  const Outcome outcome = sandbox.succeed(run_on("cuda:0", "gpu", settings), emulated("trace=trace"));
  expect_same_losses(sandbox, "gpu", "cpu", 3e-3);
  EXPECT_EQ(choices_of(sandbox, "gpu"), (Words{"upload_stream: on", "cublaslt: on", "cudnn: on"}));
  EXPECT_THAT(outcome.err, testing::Not(testing::HasSubstr("warning")));
  EXPECT_TRUE(mentions(sandbox.read("trace"), {"ran dense causal backward"}));
}

TEST(DeviceRun, AModelOfLlamasShapePassesTheChecksAndFollowsTheCpu) {
  const Sandbox sandbox;
  Words settings = long_sequences(sandbox);
  settings.insert(settings.end(), {"model.positions=rotary", "model.norm_kind=rms", "model.activation=swiglu",
                                   "model.kv_heads=1", "model.bias=false", "optimizer.ema=0.9"});
  sandbox.succeed(run_on("cpu", "cpu", settings));
  sandbox.succeed(run_on("cuda:0", "gpu", settings), emulated());
  expect_same_losses(sandbox, "gpu", "cpu", 3e-3);
  EXPECT_EQ(choices_of(sandbox, "gpu"),
            (Words{"upload_stream: on", "cublaslt: on", has_cudnn ? "cudnn: on" : "cudnn: off"}));
}

class FailingFastPath : public testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(FailingFastPath, IsTurnedOffAndTheLossIsRight) {
  const auto& [path, fault] = GetParam();
  if (path == "cudnn" && !has_cudnn) GTEST_SKIP() << "built without cuDNN";
  const Sandbox sandbox;
  const Words settings = long_sequences(sandbox);
  sandbox.succeed(run_on("cpu", "cpu", settings));
  Environment environment = emulated(path + "=" + fault);
  if (fault == "hang") environment["FLOWTRAIN_CHECK_SECONDS"] = "40";  // Many times what a sound check takes.
  const Outcome outcome = sandbox.succeed(run_on("cuda:0", "gpu", settings), environment);

  expect_same_losses(sandbox, "gpu", "cpu", 3e-3);
  const std::map<std::string, std::string> signs{
      {"error", "failed"}, {"crash", "it crashed"}, {"hang", "did not finish in 40 s"}, {"wrong", "relative error"}};
  EXPECT_TRUE(mentions(outcome.err, {"warning", "the fast path " + path + " is turned off", signs.at(fault)}));
  for (const std::string name : {"upload_stream", "cublaslt", "cudnn"}) {
    const bool off = name == path || (name == "cudnn" && !has_cudnn);
    EXPECT_THAT(choices_of(sandbox, "gpu"), testing::Contains(name + (off ? ": off" : ": on")));
  }
}

INSTANTIATE_TEST_SUITE_P(DeviceRun, FailingFastPath,
                         testing::Combine(testing::Values("upload_stream", "cublaslt", "cudnn"),
                                          testing::Values("error", "crash", "hang", "wrong")),
                         [](const auto& test) { return std::get<0>(test.param) + "_" + std::get<1>(test.param); });

TEST(DeviceRun, AFastPathThatWasOffIsTriedAgainOnResume) {
  const Sandbox sandbox;
  write_language_model_job(sandbox);
  sandbox.succeed(run_on("cuda:0", "gpu", {"train.precision=fp32", "train.until=1 step"}), emulated("cublaslt=error"));
  const Outcome outcome =
      sandbox.succeed(run_on("cuda:0", "gpu", {"train.precision=fp32", "train.until=2 steps"}), emulated());
  EXPECT_TRUE(mentions(
      outcome.err, {"resuming from step 1\n", "cublaslt was off at the checkpoint", "round differently", "cuBLASLt"}));
  EXPECT_EQ(choices_of(sandbox, "gpu"), (Words{"upload_stream: on", "cublaslt: on"}));
}

TEST(DeviceRun, PlainKernelsTouchNoFastPath) {
  const Sandbox sandbox;
  Words settings = long_sequences(sandbox);
  settings.emplace_back("resources.kernels=plain");
  const Outcome outcome =
      sandbox.succeed(run_on("cuda:0", "gpu", settings), emulated("upload_stream=crash,cublaslt=crash,cudnn=crash"));
  EXPECT_TRUE(mentions(outcome.err, {"bf16, one stream"}));
  EXPECT_THAT(outcome.err, testing::Not(testing::HasSubstr("warning")));
}

TEST(DeviceRun, AMissingCudnnCostsOnlyItsFastPath) {
  const Sandbox sandbox;
  const Words settings = long_sequences(sandbox);
  Environment environment = emulated();
  std::filesystem::copy(FLOWTRAIN_EMULATED_PLUGIN, sandbox.path("alone.so"));
  environment["FLOWTRAIN_CUDA_PLUGIN"] = sandbox.path("alone.so");
  EXPECT_TRUE(mentions(sandbox.succeed(run_on("cuda:0", "gpu", settings), environment).err, {"without cuDNN"}));
  EXPECT_EQ(choices_of(sandbox, "gpu"), (Words{"upload_stream: on", "cublaslt: on", "cudnn: off"}));
}

TEST(DeviceRun, NoMemoryIsKeptForACudnnThatDeclinesTheJobsBatches) {
  if (!has_cudnn) GTEST_SKIP() << "built without cuDNN";
  const Sandbox sandbox;
  Words settings = long_sequences(sandbox);
  settings.insert(settings.end(), {"batch.mask_documents=true", "train.until=1 step"});
  const Outcome outcome = sandbox.succeed(run_on("cuda:0", "gpu", settings), emulated("capability=86"));
  EXPECT_TRUE(mentions(outcome.err, {"own attention runs where cuDNN's cannot", "cuBLASLt, two streams"}));
  EXPECT_THAT(outcome.err, testing::Not(testing::HasSubstr("warning")));
}

TEST(DeviceRun, AWrongPlainPathStopsTheRun) {
  const Sandbox sandbox;
  write_language_model_job(sandbox);
  EXPECT_TRUE(fails_with(sandbox.run(run_on("auto", "gpu"), emulated("plain=wrong")), 1,
                         {"cuda:0", "plain kernels failed", "linear", "relative error"}));
  EXPECT_FALSE(sandbox.exists("gpu/checkpoints/last"));
}

TEST(DeviceRun, FitsItsPassesToTheMemoryBeforeTheFirstStep) {
  const Sandbox sandbox;
  write_language_model_job(sandbox);
  const Words settings{"train.precision=fp32", "batch.sequences=1000", "model.ffn=2048", "train.until=1 step",
                       "batch.pool=1"};
  sandbox.write("train.txt", random_lines(5, 1));
  // The back end's own buffers and its reserve leave about 32 MiB of this.
  const Outcome outcome = sandbox.succeed(run_on("cuda:0", "gpu", settings), emulated("memory=625"));
  EXPECT_TRUE(mentions(outcome.err, {"to fit the device"}));
}

TEST(DeviceChoice, APluginOfAnotherVersionIsRefused) {
  const Sandbox sandbox;
  write_language_model_job(sandbox);
  const std::string line = lines_of(sandbox.succeed({"--version"}).out).at(0);
  const std::string version = line.substr(line.rfind(' ') + 1);
  std::string plugin = sandbox.read(FLOWTRAIN_EMULATED_PLUGIN);
  const std::string stored = '\0' + version + '\0';
  for (size_t at = 0; (at = plugin.find(stored, at)) != std::string::npos;) plugin[++at] = 'x';
  Environment environment = emulated();
  environment["FLOWTRAIN_CUDA_PLUGIN"] = sandbox.write("other.so", plugin);
  EXPECT_TRUE(fails_with(sandbox.run(run_on("cuda:0", "gpu"), environment), 1,
                         {"other.so is not the plugin of flowtrain " + version, "one build"}));
}

TEST(DeviceChoice, AGpuThatCannotBeHadIsNamedWithTheCause) {
  const Sandbox sandbox;
  write_language_model_job(sandbox);
  const auto refused = [&](const std::string& device, const Environment& environment, const Words& parts) {
    return fails_with(sandbox.run(run_on(device, "gpu", {"train.precision=bf16"}), environment), 1, parts);
  };
  EXPECT_TRUE(refused("cuda:0", emulated("driver=0"), {"cuda:0", "no NVIDIA driver"}));
  EXPECT_TRUE(refused("cuda:0", emulated("driver=11080"), {"driver is too old", "CUDA 11.8"}));
  EXPECT_TRUE(refused("cuda:0", emulated("capability=70"), {"GPU is too old", "sm_70"}));
  EXPECT_TRUE(refused("cuda:0", emulated("capability=75"), {"train.precision", "sm_80"}));
  EXPECT_TRUE(refused("cuda:0", emulated("gpus=0"), {"shows no GPU"}));
  EXPECT_TRUE(refused("cuda:2", emulated("gpus=2"), {"cuda:2", "the last is cuda:1"}));
  EXPECT_TRUE(refused("cpu", {{"DNNL_MAX_CPU_ISA", "AVX2"}}, {"train.precision", "cpu"}));
  EXPECT_TRUE(refused("cuda:0", {{"FLOWTRAIN_CUDA_PLUGIN", "absent.so"}}, {"without the CUDA toolkit"}));
  EXPECT_TRUE(refused("cuda:0", {{"FLOWTRAIN_CUDA_PLUGIN", FLOWTRAIN_UNLOADABLE_PLUGIN}},
                      {"library is missing", "libemulated_device.so"}));
  for (const char* name : {"gpu", "cuda", "cuda:-1", "cuda:0x"}) {
    EXPECT_TRUE(fails_with(sandbox.run(run_on(name, "gpu")), 2, {"is no device", "cuda:0"}));
  }
}

TEST(DeviceChoice, AutoWarnsOfAGpuThatItCannotUse) {
  const Sandbox sandbox;
  write_language_model_job(sandbox);
  EXPECT_TRUE(mentions(sandbox.succeed(run_on("auto", "run"), emulated("driver=11080")).err,
                       {"warning", "GPU CANNOT BE USED", "driver is too old", "chose cpu"}));
}

TEST(DeviceChoice, AutoFailsWhereSlurmGaveGpusThatCannotBeUsed) {
  const Sandbox sandbox;
  write_language_model_job(sandbox);
  Environment environment = emulated("driver=11080");
  environment["SLURM_JOB_GPUS"] = "0";
  EXPECT_TRUE(fails_with(sandbox.run(run_on("auto", "run"), environment), 1, {"Slurm has given", "driver is too old"}));
  sandbox.succeed(run_on("cpu", "run"), environment);
}

TEST(Doctor, ChecksEveryPathOfAGpu) {
  const Sandbox sandbox;
  const std::string out = sandbox.succeed({"doctor"}, emulated("cublaslt=wrong")).out;
  EXPECT_TRUE(mentions(out, {"oneDNN", "cuBLAS 13", "cuda:0: emulated GPU, sm_90"}));
  EXPECT_THAT(out, testing::ContainsRegex("plain +ok.*upload_stream +ok.*cublaslt +FAILED +linear"));
  EXPECT_EQ(sandbox.run({"doctor"}, emulated("capability=75,plain=wrong")).status, 1);
}

TEST(Doctor, SaysThatThereIsNoGpu) {
  EXPECT_TRUE(mentions(Sandbox().succeed({"doctor"}, emulated("gpus=0")).out, {"no NVIDIA GPU"}));
}

}  // namespace
}  // namespace flowtrain::test
