#include <cmath>

#include "gpu/check/compare.h"
#include "nodes/formats/elmo/hdf5.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

class Recurrent : public testing::Test, public Sandbox {
 protected:
  Recurrent() { write_language_model_job(*this); }

  static Words command(const Words& model, const Words& settings = {}) {
    return with_settings(with_settings({"run"}, model), settings);
  }

  std::vector<double> numbers(const std::string& file) const {
    std::vector<double> values;
    for (const std::string& line : lines_of(read(file))) values.push_back(std::stod(line));
    return values;
  }

  /// Each line's vectors.
  std::vector<gpu::HostTensor> embed(const std::string& model, const Words& lines,
                                     const std::string& flags = "") const {
    std::string text;
    for (const std::string& line : lines) text += line + "\n";
    write("lines.txt", text);
    const Outcome outcome = shell("$FLOWTRAIN embed " + model + " --output vectors.hdf5 " + flags + " < lines.txt");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    const Hdf5File file = Hdf5File::open(path("vectors.hdf5"));
    std::vector<gpu::HostTensor> vectors;
    vectors.reserve(lines.size());
    for (size_t line = 0; line < lines.size(); ++line)
      vectors.push_back(file.read(std::to_string(line), file.shape_of(std::to_string(line))));
    return vectors;
  }

  void export_elmo() const {
    succeed(command(elmo_settings));
    succeed({"export", "runs/job", "--to", "elmo", "elmo"});
  }
};

TEST_F(Recurrent, OnlyAStreamRemembersTheLineBefore) {
  std::string text;
  for (int line = 0; line < 300; ++line) text += line % 2 == 0 ? "tick\n" : "tock\n";
  for (const char* file : {"train.txt", "valid.txt"}) write(file, text);
  for (const std::string kind : {"lstm", "gru"}) {
    const Words settings{"model.kind=" + kind, "train.until=200 steps", "batch.pool=1000", "output=" + kind};
    succeed(command(lstm_settings, settings));
    EXPECT_LT(report(kind)["valid"]["text"]["loss"], 0.05);
    EXPECT_EQ(Json::parse(succeed({"eval", kind, "--json"}).out)["valid"], report(kind)["valid"]);
    EXPECT_EQ(succeed({"generate", kind, "--prompt", "tick", "--keep-going", "--max-tokens", "4"}).out,
              "\ntock\ntick\n");
  }
  succeed(command(lstm_settings,
                  {"batch={sequences=8, sortagrad=1}", "train.until=200 steps", "train.normalize=sequences"}));
  EXPECT_GT(report()["valid"]["text"]["loss"], std::log(2) / 2 - 0.01);
}

TEST_F(Recurrent, EvalWritesALogProbabilityForEachLineInOrder) {
  succeed(command(lstm_settings, {"batch={sequences=8}"}));
  write("given.txt", "ash birch cedar elm\n\nfir\nash birch cedar elm\n");
  const Json scores =
      Json::parse(succeed({"eval", "runs/job", "--files", "given.txt", "--outputs", "scores", "--json"}).out);
  const std::vector<double> each = numbers("scores");
  ASSERT_EQ(each.size(), 4);
  EXPECT_NEAR(each[0], each[3], 1e-5);
  EXPECT_LT(each[0], each[2]);
  EXPECT_NEAR(-(each[0] + each[1] + each[2] + each[3]) / 13, scores["test"]["given"]["loss"], 1e-5);

  write("given.txt", "ash\n\xff\nfir\n");
  EXPECT_TRUE(
      fails_with(run({"eval", "runs/job", "--files", "given.txt", "--log-probs", "scores"}), 1, {"given.txt:2"}));
}

TEST_F(Recurrent, AnEspnetDictionaryKeepsItsIds) {
  write("units.txt", "<unk> 1\nash 2\nbirch 3\n");
  succeed(command(lstm_settings, {"vocab={file='units.txt', max_unknown=1}"}));
  EXPECT_THAT(json("runs/job/checkpoints/last/vocab.json")["tokens"], ElementsAre("</s>", "<unk>", "ash", "birch"));
}

TEST_F(Recurrent, WhatCannotWorkIsRefusedByItsSetting) {
  write("twice.txt", "<S>\n</S>\n<UNK>\nash\nash\n");
  write("pairs.tsv", "a\tb\n");
  for (const auto& [model, setting, status, words] : std::vector<std::tuple<Words, std::string, int, Words>>{
           {lstm_settings, "batch.sequences=1000", 1, {"too few for 1,000 lanes", "batch.sequences"}},
           {lstm_settings, "model.heads=2", 2, {"model.heads", "lstm"}},
           {lstm_settings, "model={kind='gru', embedding_dim=4, tie_embeddings=true}", 2, {"model.projection_dim = 4"}},
           {lstm_settings, "model={kind='transformer-lm'}", 2, {"batch.layout", "Transformer"}},
           {lstm_settings, "data.text={files='pairs.tsv', fields=[1, 2]}", 2, {"stream would join"}},
           {elmo_settings, "model.negatives=16", 1, {"model.negatives is 16", "only 15 words"}},
           {elmo_settings, "vocab={file='twice.txt'}", 1, {"twice.txt", "\"ash\" twice", "vocab.file"}},
           {elmo_settings, "vocab.kind=char", 2, {"vocab.kind", "whole words"}},
           {elmo_settings, "model.filters=[[8, 1]]", 2, {"model.filters", "model.word_length"}},
           {elmo_settings, "train.label_smoothing=0.1", 2, {"model.negatives = 0"}}}) {
    EXPECT_TRUE(fails_with(run(command(model, {setting})), status, words)) << setting;
  }
}

TEST_F(Recurrent, ElmosExportIsTheSameModel) {
  export_elmo();
  EXPECT_THAT(list("elmo"), ElementsAre("options.json", "softmax.safetensors", "vocab.txt", "weights.hdf5"));
  EXPECT_TRUE(read("elmo/vocab.txt").starts_with("<S>\n</S>\n<UNK>\n"));
  EXPECT_EQ(json("elmo/options.json")["char_cnn"]["n_characters"], 262);
  EXPECT_THAT(Hdf5File::open(path("elmo/weights.hdf5")).shape_of("CNN/W_cnn_1"), ElementsAre(1, 3, 4, 8));
  EXPECT_EQ(embed("elmo", {"ash zebra"})[0].values, embed("runs/job", {"ash zebra"})[0].values);
  succeed({"export", "elmo", "--to", "elmo", "again"});
  for (const std::string& name : list("elmo")) EXPECT_TRUE(read("elmo/" + name) == read("again/" + name)) << name;

  succeed(with_settings({"run", "--unset", "vocab"}, {"model={from='elmo'}", elmo_settings[1], "output=tuned"}));
  EXPECT_NEAR(metrics("valid", "tuned")[0]["loss"], report()["valid"]["text"]["loss"], 1e-6);
  EXPECT_TRUE(fails_with(run({"generate", "elmo", "--prompt", "ash"}), 2, {"flowtrain embed"}));
  EXPECT_TRUE(fails_with(run({"export", "elmo", "--to", "huggingface", "other"}), 2, {"--to elmo"}));
}

TEST_F(Recurrent, ElmosOwnFilesTrainOnWithANewSoftmaxAndVocabulary) {
  export_elmo();
  for (const char* name : {"elmo/softmax.safetensors", "elmo/vocab.txt"}) std::filesystem::remove(path(name));
  EXPECT_TRUE(fails_with(run({"eval", "elmo", "--files", "valid.txt"}), 2, {"no softmax"}));
  const Words settings{"model={from='elmo'}", "vocab={size=9, max_unknown=1}", "batch={sequences=4}", "output=tuned",
                       "optimizer.rate=1e-9"};
  EXPECT_TRUE(mentions(succeed(command(settings)).err, {"with a new softmax", "a vocabulary of 9"}));
  EXPECT_LT(gpu::relative_error(embed("tuned", {"ash"})[0].values, embed("elmo", {"ash"})[0].values), 1e-5);
  EXPECT_TRUE(mentions(succeed(command(settings, {"train.until=25 steps"})).err, {"resuming from step 20"}));
}

TEST_F(Recurrent, EmbedGivesEachLineItsOwnVectorsUnlessItCarriesState) {
  export_elmo();
  const Words lines{"ash birch", "", "abcde", "abcdefgh", "abcd", "ash birch"};
  const std::vector<gpu::HostTensor> apart = embed("elmo", lines);
  EXPECT_THAT(apart[0].shape, ElementsAre(3, 2, 16));
  EXPECT_THAT(apart[1].shape, ElementsAre(3, 0, 16));
  EXPECT_LT(gpu::relative_error(apart[5].values, apart[0].values), 1e-6);
  // A word keeps model.word_length less 2 of its bytes.
  EXPECT_LT(gpu::relative_error(apart[3].values, apart[2].values), 1e-6);
  EXPECT_GT(gpu::relative_error(apart[4].values, apart[2].values), 1e-3);
  const std::vector<gpu::HostTensor> carried = embed("elmo", lines, "--carry-state");
  EXPECT_LT(gpu::relative_error(carried[0].values, apart[0].values), 1e-6);
  EXPECT_GT(gpu::relative_error(carried[5].values, apart[0].values), 1e-3);
  EXPECT_TRUE(fails_with(shell("$FLOWTRAIN embed elmo --output nowhere/x < lines.txt"), 1, {"nowhere/x"}));
}

TEST_F(Recurrent, AFaultInElmosFilesIsNamed) {
  export_elmo();
  const Json options = json("elmo/options.json");
  const auto outcome_with = [&](const std::string& key, const Json& value) {
    Json changed = options;
    changed[Json::json_pointer(key)] = value;
    write("elmo/options.json", changed.dump());
    return run({"embed", "elmo", "--output", "vectors.hdf5"});
  };
  EXPECT_TRUE(
      fails_with(outcome_with("/lstm/n_layers", 3), 1, {"lacks the tensor RNN_0/RNN/MultiRNNCell/Cell2/LSTMCell/W_0"}));
  EXPECT_TRUE(fails_with(outcome_with("/char_cnn/embedding/dim", 5), 1, {"char_embed as [261, 4]", "[261, 5]"}));
  EXPECT_TRUE(fails_with(outcome_with("/char_cnn", nullptr), 2, {"char_cnn.embedding.dim is missing"}));
  EXPECT_TRUE(fails_with(outcome_with("/bidirectional", false), 2, {"bidirectional"}));
  write("elmo/weights.hdf5", read("elmo/weights.hdf5").substr(0, 3000));
  EXPECT_TRUE(fails_with(outcome_with("/dropout", 0), 1, {"weights.hdf5 is cut short"}));
  EXPECT_FALSE(exists("vectors.hdf5"));
}

}  // namespace
}  // namespace flowtrain::test
