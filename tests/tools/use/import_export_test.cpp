#include <cmath>
#include <cstring>

#include "nodes/commands/use/loaded_model.h"
#include "nodes/common/io/checksum.h"
#include "nodes/formats/export.h"
#include "nodes/store/safetensors.h"
#include "tests/support/corpora.h"
#include "tests/support/tokenizer.h"

namespace flowtrain::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using Tensors = std::vector<gpu::HostTensor>;

const Words gpt2{"model.activation=gelu", "model.layers=2"};
const Words llama{"model.positions=rotary",     "model.norm_kind=rms",     "model.activation=swiglu",
                  "model.kv_heads=1",           "model.bias=false",        "model.rotary_base=500",
                  "model.tie_embeddings=false", "model.norm_epsilon=1e-6", "model.rotary_scaling={ factor = 4 }"};
const Words with_bpe{"vocab.kind=bpe", "vocab.file=given/tokenizer.json"};

Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

std::string safetensors(const Json& index, const std::string& data) {
  const std::string text = index.dump();
  return std::string(bytes_of(std::array<uint64_t, 1>{text.size()})) + text + data;
}

std::string safetensors(const Tensors& tensors) {
  std::string content = safetensors_header(gpu::views_of(tensors), pytorch_metadata);
  for (const gpu::HostTensor& tensor : tensors) content += bytes_of(tensor.values);
  return content;
}

auto by_name(const Tensors& tensors) {
  std::map<std::string, std::pair<std::vector<int64_t>, std::vector<float>>> named;
  for (const gpu::HostTensor& tensor : tensors) named[tensor.name] = {tensor.shape, tensor.values};
  return named;
}

auto by_name(const std::vector<gpu::LazyTensor>& tensors) { return by_name(gpu::load_all(tensors)); }

TEST(Safetensors, WidensBf16AndF16Exactly) {
  const auto values = [](const char* type, const std::array<uint16_t, 4>& bits) {
    const Json index = {{"x", {{"dtype", type}, {"shape", {2, 2}}, {"data_offsets", {0, 8}}}}};
    return parse_safetensors(safetensors(index, std::string(bytes_of(bits)))).at(0).values;
  };
  EXPECT_THAT(values("BF16", {0x3f80, 0xc020, 0x0001, 0x7f80}), ElementsAre(1, -2.5, 0x1p-133F, INFINITY));
  EXPECT_THAT(values("F16", {0x3c01, 0xfbff, 0x8001, 0x7c00}), ElementsAre(1 + 0x1p-10F, -65504, -0x1p-24F, INFINITY));
}

TEST(Safetensors, AFileThatIsCutOrLiesIsRefused) {
  const std::string whole = safetensors(Tensors{{"a", {2}, {1, 2}}, {"b", {1}, {3}}});
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(mentions(error_of([&] { parse_safetensors(whole.substr(0, size)); }), {"is cut short"}));
  }
  const std::vector<std::tuple<std::string, Json, std::string>> cases{
      {"/b/shape", {1LL << 62, 4}, "is damaged: b"},
      {"/b/shape", {-1, -1}, "is damaged: b"},
      {"/b/shape", {2}, "is damaged: b"},
      {"/b/data_offsets", {0, 4}, "does not fit its place"},
      {"/b/data_offsets", {8, 1LL << 62}, "is cut short"},
      {"/b/data_offsets", {8, -4}, "-4 is not a whole number in the range"},
      {"/b/dtype", "I32", "holds b as I32"},
      {"/b", 7, "is damaged"}};
  for (const auto& [place, value, message] : cases) {
    Json index = Json::parse(whole.substr(8, whole.size() - 20));
    index[Json::json_pointer(place)] = value;
    EXPECT_TRUE(mentions(error_of([&] { parse_safetensors(safetensors(index, std::string(12, '\0'))); }), {message}));
  }
  EXPECT_TRUE(mentions(error_of([&] { parse_safetensors(whole + "x"); }), {"is damaged"}));
}

class ImportExport : public testing::Test, public Sandbox {
 protected:
  ImportExport() {
    write_language_model_job(*this);
    write("given/tokenizer.json", byte_level_tokenizer({{"a", "s"}, {" ", "p"}, {"l", "m"}}).dump());
    write("tune.toml", R"(data.text.files = "train.txt"
valid.text.files = "valid.txt"
batch.sequences = 4
model.from = "hf"
optimizer.rate = 1e-3
train.until = "4 steps"
resources.threads = 2
)");
  }

  /// Into the folder "base".
  void train(const Words& settings) {
    fs::remove_all(path("base"));
    succeed(with_settings({"run"}, Words{"output=base", "train.until=3 steps"} + settings));
  }

  /// And into "hf".
  void train_and_export(const Words& settings) {
    train(settings);
    fs::remove_all(path("hf"));
    succeed({"export", "base", "--to", "huggingface", "hf"});
  }

  Outcome tune(const Words& settings) { return run(with_settings({"run", "tune.toml"}, settings)); }
  std::string load_error() {
    return error_of([&] { hash_of(load_saved_model(path("hf")).weights); });
  }
};

TEST_F(ImportExport, EveryStoredFormatLoadsAsARun) {
  for (const std::string name : {"format-1/language-model", "format-1/translation", "format-1-two-vocabularies/two"}) {
    const SavedModel model = load_saved_model(source_path("tests/fixtures/" + name + "/checkpoints/step-3"));
    EXPECT_EQ(by_name(model.weights).at("embedding.weight").first,
              (std::vector{model.config.vocabulary, model.config.dim}));
    std::vector<int32_t> ids;
    const std::string line = lines_of(read_file(source_path("tests/fixtures/format-1/pairs.tsv")))[0];
    const std::string text = line.substr(line.find('\t') + 1);
    model.vocabularies.target().encode(text, ids);
    ids.push_back(model.vocabularies.target().end_token());
    EXPECT_EQ(model.vocabularies.target().decode(ids), text);
  }
}

TEST_F(ImportExport, WhatIsNoRunIsAWrongCommandLine) {
  for (const std::string name : {"nowhere", "job.toml", "given"}) {
    EXPECT_TRUE(fails_with(run({"export", name, "--to", "huggingface", "out"}), 2, {name, "output folder"}));
    EXPECT_TRUE(fails_with(tune({"model.from=" + name}), 2, {"model.from", name}));
  }
  EXPECT_TRUE(fails_with(run({"export", "base", "--to", "hugginface", "out"}), 2, {"Did you mean huggingface?"}));
  EXPECT_FALSE(exists("out"));
}

TEST_F(ImportExport, ExportThenImportGivesTheSameModel) {
  for (const Words& settings : {gpt2 + with_bpe, llama, gpt2 + Words{"vocab.kind=word", "model.tie_embeddings=false"},
                                llama + Words{"vocab.kind=sentencepiece", "vocab.size=300", "model.bias=true"}}) {
    train_and_export(settings);
    const SavedModel ours = load_saved_model(path("base"));
    const SavedModel back = load_saved_model(path("hf"));
    EXPECT_EQ(by_name(back.weights), by_name(ours.weights));
    EXPECT_EQ(back.vocabularies.target().end_token(), ours.vocabularies.target().end_token());
    const auto shape = [](const gpu::ModelConfig& config) {
      return std::tuple(config.vocabulary, config.length, config.heads, config.kv_heads, config.activation,
                        config.positions, config.norm_kind, config.norm_epsilon, config.rotary_base,
                        config.rotary_scaling);
    };
    EXPECT_EQ(shape(back.config), shape(ours.config));
  }
}

TEST_F(ImportExport, MappedWeightsGiveWhatCopiedOnesDo) {
  const auto likeliest = [](const LoadedModel& model) {
    const std::vector<std::string_view> prompts{"a", "plm as"};
    std::vector<std::pair<std::string, double>> all;
    for (const TextDecoder::Output& output : model.decoder().decode(prompts, {.most_tokens = 6}, 0))
      all.emplace_back(output.found.at(0).text, output.found.at(0).log_probability);
    return all;
  };
  for (const Words& shape : {gpt2, llama}) {
    train(shape + with_bpe);
    for (const std::string type : {"fp32", "bf16", "f16"}) {
      fs::remove_all(path("hf"));
      succeed({"export", "base", "--to", "huggingface", "--dtype", type, "hf"});
      const LoadedModel mapped(path("hf"), {}, {}, LoadedModel::Weights::mapped);
      EXPECT_EQ(likeliest(mapped), likeliest(LoadedModel(path("hf"), {}))) << type;
    }
  }
}

TEST_F(ImportExport, OnlyWeightsThatLieInAFileAsTheyAreGetMapped) {
  train_and_export(gpt2 + with_bpe);
  SavedModel saved = load_saved_model(path("hf"));
  const MappedWeights mapped(saved.weights);
  const auto values = by_name(saved.weights);
  std::vector<std::string> names;
  for (const auto& [name, matrix] : mapped.matrices()) {
    names.push_back(name);
    const auto* start = static_cast<const float*>(matrix.data);
    EXPECT_EQ(std::vector(start, start + matrix.rows * matrix.cols), values.at(name).second);
  }
  // GPT-2 stores the matrices of its layers transposed.
  EXPECT_THAT(names, ElementsAre("decoder.positions.weight", "embedding.weight"));

  for (gpu::LazyTensor& tensor : saved.weights)
    tensor.read = [read = tensor.read](int64_t first, std::span<float> part) { read(first, part); };
  EXPECT_THAT(MappedWeights(saved.weights).matrices(), testing::IsEmpty());
  EXPECT_THAT(MappedWeights(load_saved_model(path("base")).weights).matrices(), testing::IsEmpty());
}

TEST_F(ImportExport, WritingOverMappedWeightsIsAnErrorAndReplacingThemIsNone) {
  train_and_export(llama + with_bpe);
  const std::string content = read_file(path("hf/model.safetensors"));
  const LoadedModel replaced(path("hf"), {}, {}, LoadedModel::Weights::mapped);
  write("hf/next", content);
  fs::last_write_time(path("hf/next"), fs::last_write_time(path("hf/next")) - std::chrono::hours(1));
  fs::rename(path("hf/next"), path("hf/model.safetensors"));
  const LoadedModel overwritten(path("hf"), {}, {}, LoadedModel::Weights::mapped);
  File(path("hf/model.safetensors"), File::Mode::replace).write(content);
  EXPECT_NO_THROW(replaced.check_weights());
  EXPECT_TRUE(mentions(error_of([&] { overwritten.check_weights(); }), {"model.safetensors was written to"}));
}

TEST_F(ImportExport, AnOwnVocabularyInQwen2sShapeGetsAWarning) {
  train_and_export(llama + Words{"model.qkv_bias=true"});
  EXPECT_TRUE(mentions(succeed({"export", "base", "--to", "huggingface", "out"}).err, {"PreTrainedTokenizerFast"}));
}

TEST_F(ImportExport, TensorsAreLaidOutAsTransformersHasThem) {
  train_and_export(gpt2);
  const auto up = by_name(load_saved_model(path("base")).weights).at("decoder.layers.1.feed_forward.up.weight");
  const auto transposed =
      by_name(parse_safetensors(read("hf/model.safetensors"))).at("transformer.h.1.mlp.c_fc.weight");
  EXPECT_THAT(transposed.first, ElementsAre(16, 32));
  EXPECT_EQ(transposed.second[3 * 32 + 20], up.second[20 * 16 + 3]);

  train_and_export(llama);
  const auto ours = by_name(load_saved_model(path("base")).weights);
  const auto theirs = by_name(parse_safetensors(read("hf/model.safetensors")));
  EXPECT_EQ(theirs.at("model.layers.0.self_attn.v_proj.weight").second[0],
            ours.at("decoder.layers.0.self_attention.qkv.weight").second[size_t{16 + 8} * 16]);
  EXPECT_EQ(theirs.at("model.layers.0.mlp.gate_proj.weight").second[0],
            ours.at("decoder.layers.0.feed_forward.up.weight").second[0]);
}

TEST_F(ImportExport, AFineTuneFirstScoresAsItsOriginDid) {
  for (const Words& settings : {gpt2 + with_bpe, llama, Words{"model.positions=sinusoidal", "model.bias=false"}}) {
    train_and_export(settings);
    for (const std::string from : {"hf", "base"}) {
      fs::remove_all(path("runs"));
      ASSERT_EQ(tune({"model.from=" + from}).status, 0);
      const Json first = metrics("valid", "runs/tune").front();
      EXPECT_EQ(first["step"], 0);
      EXPECT_NEAR(first["loss"], report("base")["valid"]["text"]["loss"], 1e-5);
      EXPECT_LT(report("runs/tune")["valid"]["text"]["loss"], first["loss"]);
    }
  }
}

TEST_F(ImportExport, ImportsShardsBareNamesMasksAndSpareRows) {
  train_and_export(gpt2 + with_bpe);
  Tensors tensors = parse_safetensors(read("hf/model.safetensors"));
  tensors.push_back({"transformer.h.0.attn.bias", {1}, {1}});
  Json index;
  std::map<std::string, Tensors> shards;
  for (gpu::HostTensor& tensor : tensors) {
    tensor.name.erase(0, std::strlen("transformer."));
    if (tensor.name == "wte.weight") tensor.values.resize(size_t{16} * (tensor.shape[0] = 264));
    const std::string shard = tensor.name.starts_with("h.0") ? "one.safetensors" : "two.safetensors";
    index["weight_map"][tensor.name] = shard;
    shards[shard].push_back(tensor);
  }
  fs::remove(path("hf/model.safetensors"));
  for (const auto& [name, shard] : shards) write("hf/" + name, safetensors(shard));
  write("hf/model.safetensors.index.json", index.dump());
  EXPECT_TRUE(mentions(load_error(), {"transformer.wte.weight as [264, 16]", "[260, 16]"}));
  Json config = json("hf/config.json");
  config["vocab_size"] = 264;
  write("hf/config.json", config.dump());

  auto expected = by_name(load_saved_model(path("base")).weights);
  expected["embedding.weight"].second.resize(size_t{16} * (expected["embedding.weight"].first[0] = 264));
  EXPECT_EQ(by_name(load_saved_model(path("hf")).weights), expected);
  ASSERT_EQ(tune({}).status, 0);
  EXPECT_EQ(load_saved_model(path("runs/tune")).config.vocabulary, 264);

  write("hf/two.safetensors", read("hf/two.safetensors").substr(0, 5000));
  EXPECT_TRUE(fails_with(tune({"output=other"}), 1, {"two.safetensors is cut short"}));
  fs::remove(path("hf/one.safetensors"));
  EXPECT_TRUE(mentions(load_error(), {"one.safetensors is missing"}));
}

TEST_F(ImportExport, AConfigThatLiesOrCannotBeExpressedIsRefusedByItsKey) {
  using Cases = std::vector<std::tuple<std::string, Json, std::string>>;
  const Cases of_gpt2{{"model_type", "mamba", "model_type is \"mamba\""},
                      {"unheard_of", 2, "does not know the key unheard_of"},
                      {"activation_function", "gelu", "activation_function is \"gelu\""},
                      {"scale_attn_by_inverse_layer_idx", true, "scale_attn_by_inverse_layer_idx"},
                      {"n_embd", nullptr, "n_embd is missing"},
                      {"n_head", 3, "n_head is 3"},
                      {"n_layer", 3, "lacks the tensor transformer.h.2."},
                      {"n_layer", 1, "has the tensor transformer.h.1."},
                      {"n_positions", 1 << 24, "transformer.wpe.weight"},
                      {"vocab_size", 5, "vocab_size"}};
  const Cases of_llama{{"rope_scaling", {{"rope_type", "yarn"}}, "rope_scaling.rope_type is \"yarn\""},
                       {"head_dim", 5, "head_dim is 5"},
                       {"head_dim", 4, "q_proj.weight"},
                       {"mlp_bias", true, "mlp_bias"},
                       {"hidden_act", "gelu", "hidden_act"},
                       {"tie_word_embeddings", true, "lm_head.weight differs"},
                       {"quantization_config", {{"bits", 4}}, "quantization_config"}};
  for (const auto& [settings, cases] : {std::pair(gpt2, of_gpt2), {llama, of_llama}}) {
    train_and_export(settings);
    const Json sound = json("hf/config.json");
    for (const auto& [key, value, message] : cases) {
      Json config = sound;
      config[key] = value;
      write("hf/config.json", config.dump());
      EXPECT_TRUE(mentions(load_error(), {message}));
    }
    write("hf/config.json", sound.dump().substr(0, 50));
    EXPECT_TRUE(mentions(load_error(), {"config.json is cut short"}));
  }
}

TEST_F(ImportExport, AFineTuneTakesOnlyKeysThatAgreeWithItsOrigin) {
  train_and_export(gpt2 + with_bpe);
  for (const std::string setting : {"model.dim=15", "model.kv_heads=1", "model.bias=false", "model.length=32",
                                    "vocab.kind=word", "vocab.size=99", "vocab.file=train.txt"}) {
    EXPECT_TRUE(fails_with(tune({setting}), 2, {"--set " + setting, "model.from gives"}));
  }
  EXPECT_TRUE(fails_with(tune({"batch.length=17"}), 2, {"only 16 positions"}));
  EXPECT_TRUE(fails_with(tune({"model.from=base", "output=base"}), 2, {"own output folder"}));
  succeed(with_settings({"run"}, gpt2 + with_bpe + Words{"model.from=base", "train.until=1 step"}));

  ASSERT_EQ(tune({"batch.length=8", "model.dropout=0.25", "model.dim=16"}).status, 0);
  const SavedModel tuned = load_saved_model(path("runs/tune"));
  EXPECT_EQ(std::tuple(tuned.config.length, tuned.spec.batch.length, tuned.config.dropout), std::tuple(16, 8, 0.25F));
  EXPECT_TRUE(mentions(succeed({"run", "runs/tune/job.toml"}).out, {"already finished"}));
  EXPECT_EQ(tune({"model.from=runs/tune", "output=again"}).status, 0);
}

TEST_F(ImportExport, AFineTuneResumesExactlyWhenItsOriginMovesOrGoes) {
  train_and_export(gpt2 + with_bpe);
  ASSERT_EQ(tune({"output=unbroken", "train.until=6 steps"}).status, 0);
  ASSERT_EQ(tune({"train.until=2 steps"}).status, 0);
  EXPECT_TRUE(fails_with(tune({"model.from=unbroken"}), 2, {"model.from was"}));
  fs::rename(path("hf"), path("moved"));
  EXPECT_TRUE(mentions(tune({"model.from=moved"}).err, {"resuming from step 2"}));
  fs::remove_all(path("moved"));
  EXPECT_TRUE(fails_with(run({"run", "tune.toml", "--restart", "--set", "model.from=moved"}), 2, {"--restart needs"}));
  EXPECT_TRUE(mentions(tune({"model.from=moved", "train.until=6 steps"}).err, {"resuming from step 4"}));
  EXPECT_EQ(read("runs/tune/checkpoints/last/model.safetensors"), read("unbroken/checkpoints/last/model.safetensors"));
}

TEST_F(ImportExport, AModelThatAFormatCannotExpressIsRefusedWithItsSetting) {
  const std::vector<std::pair<Words, std::string>> cases{{{"model.norm=post"}, "model.norm = \"post\""},
                                                         {{"model.kv_heads=1"}, "model.kv_heads = 1"},
                                                         {llama + gpt2, "model.activation = \"gelu\""}};
  for (const auto& [settings, message] : cases) {
    train(settings);
    EXPECT_TRUE(fails_with(run({"export", "base", "--to", "huggingface", "out"}), 2, {message}));
  }
  EXPECT_TRUE(fails_with(run({"export", "base", "--to", "ctranslate2", "out"}), 2, {"model.kind"}));
  EXPECT_FALSE(exists("out"));
}

TEST_F(ImportExport, ATranslationModelGoesToCTranslate2WithItsVocabularies) {
  write_translation_job(*this);
  const Words sides{"vocab.source.kind=sentencepiece", "vocab.source.size=50"};
  train(sides);
  EXPECT_TRUE(fails_with(run({"export", "base", "--to", "huggingface", "out"}), 2, {R"(norm = "post")"}));
  succeed({"export", "base", "--to", "ctranslate2", "out/"});
  EXPECT_THAT(list("out"), ElementsAre("config.json", "model.bin", "source.spm", "source_vocabulary.json",
                                       "target_vocabulary.json"));
  EXPECT_EQ(read("out/source.spm"), read("base/checkpoints/best/vocab.source.spm"));
  EXPECT_EQ(json("out/target_vocabulary.json"), json("base/checkpoints/best/vocab.target.json")["tokens"]);
  EXPECT_EQ(json("out/config.json")["add_source_eos"], true);
  const std::string content = read("out/model.bin");
  EXPECT_EQ(content.substr(0, 26), std::string("\6\0\0\0\20\0TransformerSpec\0\7\0\0\0", 26));
  for (const gpu::HostTensor& tensor : gpu::load_all(load_saved_model(path("base")).weights)) {
    EXPECT_NE(content.find(bytes_of(tensor.values)), std::string::npos) << tensor.name;
  }

  EXPECT_TRUE(fails_with(run({"export", "base", "--to", "ctranslate2", "out"}), 2, {"out is not empty"}));
  EXPECT_TRUE(fails_with(run({"export", "base", "--to", "ctranslate2", "job.toml"}), 2, {"is not a folder"}));
  succeed(with_settings({"run"}, sides + Words{"model.from=base", "train.until=1 step"}));
  succeed({"run", "runs/job/job.toml"});
}

/// Fails one write, sync or rename.
class Faulty : public FileSystem {
 public:
  explicit Faulty(int left) : left_(left) {}

  void write(const Path& path, const Content& content) override {
    FileSystem::write(path, left_ == 0 ? [](const Emit& /*emit*/) {} : content);
    count();
  }
  void sync(const Path& /*path*/) override { count(); }
  void rename(const Path& from, const Path& to) override {
    count();
    FileSystem::rename(from, to);
  }

 private:
  void count() {
    if (left_-- == 0) throw std::runtime_error("no space");
  }

  int left_;
};

TEST_F(ImportExport, AnExportIsWrittenWholeOrNotAtAll) {
  fs::create_directories(path("in/empty"));
  for (const std::string folder : {"in/new", "in/empty"}) {
    const Words before = list("in");
    int fault = 0;
    for (;; ++fault) {
      Faulty disk(fault);
      if (error_of([&] { write_export({{"a", "1"}, {"b", "2"}}, path(folder), disk); }).empty()) break;
      ASSERT_EQ(list("in"), before);
      ASSERT_EQ(list("in/empty"), Words{});
    }
    EXPECT_GE(fault, 7);
    EXPECT_THAT(list(folder), ElementsAre("a", "b"));
  }
}

}  // namespace
}  // namespace flowtrain::test
