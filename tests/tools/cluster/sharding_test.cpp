// Devices and ranks that divide the master weights and the optimizer's state.

#include <csignal>
#include <thread>

#include "gpu/random.h"
#include "tests/support/corpora.h"
#include "tests/support/ranks.h"

namespace flowtrain::test {
namespace {

class Sharding : public testing::Test, public Sandbox {
 protected:
  Sharding() { write_translation_job(*this); }

  Words command(const Words& settings) const {
    const Words common{"train.log_every=1 step", "validate.every=10 steps", "resources.shard=optimizer"};
    return with_settings(with_settings(with_settings({"run"}, common), recipe), settings);
  }

  void expect_same_bytes(const std::string& one, const std::string& other) const {
    for (const std::string file : {"/checkpoints/last/model.safetensors", "/checkpoints/last/optimizer.safetensors"})
      EXPECT_TRUE(read(one + file) == read(other + file)) << one << file;
  }

  /// The tensors' names, shapes, types and order.
  std::string form_of(const std::string& output) const {
    const std::string file = read(output + "/checkpoints/last/optimizer.safetensors");
    return file.substr(0, file.find("]}}") + 3);
  }

  void expect_any_devices_to_train_alike(double tolerance = 1e-4) const {
    succeed(command({"output=one"}));
    EXPECT_TRUE(mentions(succeed(command({"output=three", three})).err, {"sharded over 3 devices"}));
    EXPECT_EQ(launch_ranks(*this, {command({"output=mixed", two}), command({}), command({two})}).wait().status, 0);
    // One run passes through every way of holding its state.
    succeed_on(*this, 2, command({"output=moved", "train.until=10 steps"}));
    succeed(command({"output=moved", two, "resources.shard=none", "train.until=20 steps"}));
    succeed(command({"output=moved", three}));
    for (const char* output : {"three", "mixed", "moved"}) {
      EXPECT_TRUE(trained_alike(*this, output, "one", tolerance));
      EXPECT_EQ(form_of(output), form_of("one"));
    }
    succeed(command({"output=resumed", "train.until=11 steps", three}));
    succeed(command({"output=resumed", three}));
    expect_same_bytes("resumed", "three");
  }

  const std::string two = "resources.devices=['cpu', 'cpu']";
  const std::string three = "resources.devices=['cpu', 'cpu', 'cpu']";
  Words recipe;
};

TEST_F(Sharding, AdamWithAnAverageAndATestSetTrainsAlike) {
  recipe = {"optimizer.ema=0.5", "optimizer.clip=0.5", "test.pairs={source='valid.src', target='valid.tgt'}"};
  expect_any_devices_to_train_alike();
  EXPECT_NEAR(report("mixed")["test"]["pairs"]["loss"].get<double>(),
              report("one")["test"]["pairs"]["loss"].get<double>(), 1e-3);
}

TEST_F(Sharding, MuonTrainsAlike) {
  recipe = {"optimizer={kind='muon', schedule='constant', warmup='5 steps'}"};
  expect_any_devices_to_train_alike(1e-3);
}

TEST_F(Sharding, AStreamOfAnLstmWithAdagradTrainsAlike) {
  write_language_model_job(*this);
  recipe = lstm_settings;
  recipe.emplace_back("optimizer={kind='adagrad', schedule='constant', rate=0.05, warmup='5 steps'}");
  expect_any_devices_to_train_alike();
}

TEST_F(Sharding, AdaptersWithTheirStateInBf16TrainAlike) {
  succeed({"run", "--set", "output=base"});
  write("job.toml", R"(model = { from = "base", lora.rank = 2 }
data.pairs = { source = "train.src", target = "train.tgt" }
valid.pairs = { source = "valid.src", target = "valid.tgt" }
batch.tokens = 64
optimizer = { state = "bf16", schedule = "constant", warmup = "5 steps" }
train.until = "30 steps"
)");
  expect_any_devices_to_train_alike(1e-3);
}

TEST_F(Sharding, SumsInBf16FollowThoseInFp32) {
  succeed(command({"output=one"}));
  for (const std::string shard : {"none", "optimizer"}) {
    succeed_on(*this, 2, command({"output=" + shard, "resources.shard=" + shard, "resources.gradient_sums=bf16"}));
    EXPECT_TRUE(trained_alike(*this, shard, "one", 3e-2));
    EXPECT_FALSE(trained_alike(*this, shard, "one", 1e-6));
  }
}

TEST_F(Sharding, RanksThatAreKilledAtRandomEndWithTheUnbrokenBytes) {
  const Words settings{"checkpoint.every=1 step", "optimizer.ema=0.5"};
  for (int round = 0; round < 4; ++round) {
    const int before = exists("runs/job/checkpoints/last") ? newest_step() : 0;
    Process ranks = launch_ranks(*this, 2, with_settings(command(settings), {forever}));
    ranks.await([&] { return exists("runs/job/checkpoints/last") && newest_step() > before; });
    std::this_thread::sleep_for(std::chrono::microseconds(Random(1, "kills").below(round, 20000)));
    kill(std::stoi(read("pid-" + std::to_string(round % 2))), SIGKILL);
    EXPECT_NE(ranks.wait().status, 0);
  }
  const std::string until = "train.until=" + std::to_string(newest_step() + 3) + " steps";
  EXPECT_THAT(succeed_on(*this, 2, with_settings(command(settings), {until})).err,
              testing::Not(testing::HasSubstr("FALLING BACK")));
  succeed_on(*this, 2, command({until, "optimizer.ema=0.5", "output=unbroken"}));
  expect_same_bytes("runs/job", "unbroken");
}

TEST_F(Sharding, AWholeFineTuneOfEightBillionParametersFitsEightGpusOnlyWhenSharded) {
  write("llama/config.json", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 128256,
    "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32,
    "num_key_value_heads": 8, "max_position_embeddings": 8192, "rms_norm_eps": 1e-5, "tie_word_embeddings": false})");
  write("job.toml",
        "model.from = 'llama'\ndata.text.files = 'absent'\nbatch = { length = 2048, tokens = 131072 }\ntrain.until = "
        "'1 epoch'\n");
  const Words check{"check", "--json", "--devices", "8", "--device-memory", "80 GB"};
  const Json plan = Json::parse(succeed(check).out)["memory"]["plan"];
  EXPECT_EQ(plan["fits"], true);
  EXPECT_EQ(plan["sharded"], true);
  // Each GPU has all weights in bf16 and gradients in fp32, and an eighth of the masters and moments.
  EXPECT_NEAR(plan["weights_bytes"].get<double>() / 8.03e9, 2 + 4 + 12.0 / 8, 0.01);
  const Json whole = Json::parse(run(with_settings(check, {"resources.shard=none"})).out)["memory"]["plan"];
  EXPECT_EQ(whole["fits"], false);
  EXPECT_EQ(whole["would_fit_with"], Json::array({R"(resources.shard = "auto")"}));
}

}  // namespace
}  // namespace flowtrain::test
