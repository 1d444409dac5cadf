// Fine-tuning a Hugging Face model: its own tokens, LoRA, the memory that it takes, and what its exports keep.

#include <filesystem>

#include "nodes/formats/saved_model.h"
#include "nodes/store/safetensors.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

class FineTune : public testing::Test, public Sandbox {
 protected:
  FineTune() {
    std::filesystem::copy(source_path("tests/references/qwen3"), path("base"));
    write("train.txt", random_lines(60, 1));
    write("valid.txt", random_lines(10, 2));
    write("job.toml", R"(data.text.files = "train.txt"
valid.text.files = "valid.txt"
model.from = "base"
batch = { length = 32, sequences = 4 }
optimizer.rate = 0.01
train.until = "6 steps"
resources.threads = 2
)");
  }

  void train(const Words& settings) const { succeed(with_settings({"run"}, settings)); }
  double loss_of(const std::string& model, const Words& flags = {}) const {
    Words command{"eval", model, "--files", "valid.txt", "--json", "--set", "batch.length=32"};
    command.insert(command.end(), flags.begin(), flags.end());
    return Json::parse(succeed(command).out)["test"]["given"]["loss"];
  }
  void edit(const std::string& name, const Json& changes) const {
    Json settings = json(name);
    settings.merge_patch(changes);
    write(name, settings.dump());
  }
  std::string weights(const std::string& output) const { return read(output + "/checkpoints/last/model.safetensors"); }
};

const std::string lora = "model.lora={rank=4, dropout=0.1}";

TEST_F(FineTune, LoraResumesExactlyWithEachSavingOfMemory) {
  for (const Words& saving : {Words{"model.weights=fp32"},
                              {"model.weights=int8", "optimizer.state=bf16"},
                              {"resources.devices=['cpu', 'cpu']"}}) {
    Words settings{lora};
    settings.insert(settings.end(), saving.begin(), saving.end());
    const Words command = with_settings({"run", "--restart"}, settings);
    succeed(with_settings(command, {"output=whole"}));
    succeed(with_settings(command, {until(3)}));
    settings.emplace_back("train.recompute=true");
    train(settings);
    EXPECT_TRUE(weights("runs/job") == weights("whole")) << saving[0];
    EXPECT_LT(report()["valid"]["text"]["loss"], metrics("valid")[0]["loss"]);
    EXPECT_NEAR(metrics("valid")[0]["loss"], loss_of("base"), saving.size() > 1 ? 0.02 : 1e-5);
  }
  for (const gpu::HostTensor& tensor : parse_safetensors(weights("whole"))) EXPECT_TRUE(is_adapter_tensor(tensor.name));
}

TEST_F(FineTune, AdaptersKnowTheirBase) {
  train({lora, until(3)});
  const double loss = loss_of("runs/job");
  std::filesystem::rename(path("base"), path("moved"));
  EXPECT_TRUE(fails_with(run({"eval", "runs/job"}), 2, {"only adapters", "--base"}));
  EXPECT_TRUE(fails_with(run({"run", "--set", lora}), 2, {"only adapters", "model.from"}));
  EXPECT_EQ(loss_of("runs/job", {"--base", "moved"}), loss);
  train({"model.from=moved", "output=other"});
  EXPECT_TRUE(fails_with(run({"eval", "runs/job", "--base", "other"}), 2, {"other weights"}));
  train({lora, "model.from=moved"});
  EXPECT_LT(loss_of("runs/job"), loss);
}

TEST_F(FineTune, EachExportOfAdaptersIsTheSameModel) {
  train({"model.lora={rank=4, alpha=6, targets=['v_proj', 'up', 'o_proj']}"});
  for (const std::string format : {"peft", "huggingface"}) {
    succeed({"export", "runs/job", "--to", format, format});
    EXPECT_NEAR(loss_of(format), loss_of("runs/job"), 1e-5) << format;
  }
  EXPECT_EQ(json("peft/adapter_config.json")["target_modules"], Json({"o_proj", "up_proj", "v_proj"}));
  train({"model.from=peft", "output=further"});
  EXPECT_NEAR(metrics("valid", "further")[0]["loss"], loss_of("runs/job"), 1e-5);
  EXPECT_TRUE(fails_with(run(with_settings({"run"}, {"model.from=peft", "model.lora.rank=2", "output=x"})), 2,
                         {"model.lora.rank is 4"}));
  edit("peft/adapter_config.json", {{"use_dora", true}});
  EXPECT_TRUE(fails_with(run({"eval", "peft", "--files", "valid.txt"}), 2, {"use_dora"}));
}

TEST_F(FineTune, AnExportChangesNothingButTheWeights) {
  write("base/chat_template.jinja", "{{ messages }}\r\n");
  edit("base/generation_config.json", {{"eos_token_id", {256, 7}}, {"top_k", 3}});
  train({});
  std::filesystem::rename(path("base"), path("gone"));
  succeed({"export", "runs/job", "--to", "huggingface", "--dtype", "bf16", "out"});
  for (const std::string name :
       {"tokenizer.json", "tokenizer_config.json", "generation_config.json", "chat_template.jinja"})
    EXPECT_EQ(read("out/" + name), read("gone/" + name)) << name;
  EXPECT_EQ(json("out/config.json"), json("gone/config.json"));
  EXPECT_NEAR(loss_of("out"), loss_of("runs/job"), 0.02);
  EXPECT_THAT(load_saved_model(path("runs/job")).vocabularies.stop_tokens(), testing::ElementsAre(256, 7));
}

TEST_F(FineTune, AnExportHasWhatTheJobChanged) {
  train({"vocab={symbols=['<a>', '<b>'], start_token='<a>'}", "model.rotary_base=5e5", "model.length=128",
         "model.rotary_scaling.factor=2"});
  succeed({"export", "runs/job", "--to", "huggingface", "out"});
  const SavedModel back = load_saved_model(path("out"));
  EXPECT_EQ(std::tuple(back.config.vocabulary, back.config.rotary_base, back.config.length,
                       back.config.rotary_scaling.factor),
            std::tuple(259, 5e5, 128, 2));
  EXPECT_EQ(back.vocabularies.start_token(), 257);
  EXPECT_NEAR(loss_of("out"), loss_of("runs/job"), 1e-5);
  EXPECT_TRUE(fails_with(run(with_settings({"run"}, {lora, "vocab.symbols=['<a>']"})), 2, {"vocab.symbols", "LoRA"}));
}

TEST_F(FineTune, AGgufHasTheModelsNameAndEachTensorInItsType) {
  std::map<std::string, size_t> sizes;
  for (const std::string type : {"fp32", "bf16", "int8"}) {
    succeed({"export", "base", "--to", "gguf", "--dtype", type, type});
    const std::string content = read(type + "/model.gguf");
    EXPECT_TRUE(content.starts_with(std::string("GGUF\3\0\0\0", 8)));
    EXPECT_TRUE(
        mentions(content, {"qwen3.attention.key_length", "blk.1.attn_q_norm.weight", "tokenizer.ggml.pre", "gpt-2"}));
    sizes[type] = content.size();
  }
  EXPECT_LT(sizes["bf16"], sizes["fp32"] * 2 / 3);
  const gpu::HostTensor table = load_saved_model(path("base")).weights.at(0).load();
  EXPECT_NE(read("fp32/model.gguf")
                .find(std::string(reinterpret_cast<const char*>(table.values.data()), 4 * table.values.size())),
            std::string::npos);
}

TEST_F(FineTune, ALengthPastTheSlidingWindowIsRefused) {
  const std::string from = "model.from=" + source_path("tests/references/mistral").string();
  EXPECT_TRUE(
      fails_with(run(with_settings({"run"}, {from, "batch.length=49"})), 2, {"batch.length", "sliding window of 48"}));
  train({from, "batch.length=48"});
}

TEST_F(FineTune, AModelIsFoundInTheHuggingFaceCache) {
  const Environment cache{{"HF_HUB_CACHE", path("hub")}};
  const Words command = with_settings({"run"}, {"model.from=hf:owner/name", lora});
  EXPECT_TRUE(fails_with(run(command, cache), 2, {"hf download owner/name"}));
  write("hub/models--owner--name/refs/main", "abc");
  std::filesystem::create_directories(path("hub/models--owner--name/snapshots"));
  std::filesystem::rename(path("base"), path("hub/models--owner--name/snapshots/abc"));
  succeed(command, cache);
  EXPECT_TRUE(mentions(succeed({"run", "runs/job/job.toml"}, cache).out, {"already finished"}));
  succeed({"export", "runs/job", "--to", "peft", "out"}, cache);
  EXPECT_EQ(json("out/adapter_config.json")["base_model_name_or_path"], "owner/name");
}

TEST_F(FineTune, CheckPlansForOtherHardwareFromAConfigAlone) {
  write("large/config.json",
        R"({"model_type": "llama", "vocab_size": 128256, "hidden_size": 4096, "intermediate_size": 14336,
    "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "torch_dtype": "bfloat16"})");
  const auto plan = [&](const std::string& size, const std::string& setting) {
    const Words settings{"model.from=large", "batch={length=2048, sequences=1}", "data.text.files=absent.txt", setting};
    return Json::parse(
        succeed(with_settings({"check", "--json", "--devices", "1", "--device-memory", size}, settings)).out)["memory"];
  };
  const Json adapted = plan("24 GB", "model.lora.rank=16");
  EXPECT_EQ(adapted["plan"]["fits"], true);
  EXPECT_GT(adapted["model"], 16e9);
  EXPECT_LT(adapted["model"], 24e9);
  EXPECT_EQ(plan("24 GB", "seed=1")["plan"]["would_fit_with"], Json({"model.lora.rank = 16"}));
  EXPECT_EQ(plan("16 GB", "model.lora.rank=16")["plan"]["would_fit_with"], Json({"model.weights = \"int8\""}));
}

TEST_F(FineTune, AModelThatCannotFitIsRefusedAtOnce) {
  const Words huge{"model={kind='transformer-lm', layers=400, dim=16384}", "vocab.kind=char", "resources.devices=cpu"};
  const Outcome outcome = run(with_settings({"run"}, huge));
  EXPECT_TRUE(fails_with(outcome, 1, {"the model needs", "does not fit"}));
}

}  // namespace
}  // namespace flowtrain::test
