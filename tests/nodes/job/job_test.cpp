#include "nodes/job/job.h"

#include "nodes/common/errors.h"
#include "nodes/job/fingerprint.h"
#include "nodes/wiring/wiring.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

class Jobs : public testing::Test, public Sandbox {
 protected:
  Jobs() { write_translation_job(*this); }

  Job load(const Words& sets = {}, const Words& unsets = {}) { return load_job({path("job.toml"), sets, unsets}); }

  /// Any other exception fails the test.
  std::string refusal(const Words& sets, const Words& unsets = {}) {
    try {
      load(sets, unsets);
    } catch (const UsageError& error) {
      return error.what();
    }
    return "it was accepted";
  }
};

TEST_F(Jobs, AJobIsParsedBeforeItsInputsExist) {
  const Path file = write("later.toml", R"(
data.a = { files = "crawl.zip", fields = ["en", "de"] }
data.b = { source = "b.en", target = "b.de" }
valid.v = { files = "valid/" }
vocab.file = "runs/first/vocab.spm"
modifier = [{ kind = "retokenize", src = { tokenize = "spm:later.spm" } }]
stage = [{ mix = { a = 1, b = 1 }, rate = 0.1 }]
)");
  for (const std::string model : {"model.kind=transformer", "model.from=runs/first"}) {
    const Words settings{model, "modifier=[]"};
    EXPECT_EQ(parse_job({file, settings}).data.size(), 2);
    EXPECT_THROW(load_job({file, settings}), UsageError);
    EXPECT_TRUE(mentions(error_of([&] { parse_job({file, {model, "modifier=[]", "optimizer.rat=1"}}); }),
                         {"Did you mean rate?"}));
  }
  EXPECT_TRUE(mentions(error_of([&] { parse_job({file, {"model.kind=transformer"}}); }), {"alignment"}));
}

TEST_F(Jobs, AMistakeInTheFileGetsItsLineAndTheNearestName) {
  const std::string job = read("job.toml");
  const std::vector<Words> cases{
      {"heads = 2", "haeds = 2", "job.toml:21: model.haeds: unknown key. Did you mean heads?"},
      {"kind = \"transformer\"", "knd = \"transformer\"", "job.toml:18: model.knd: unknown key. Did you mean kind?"},
      {"rate = 0.01", "learning_rate = 0.01", "job.toml:27: optimizer.learning_rate: unknown key. Did you mean rate?"},
      {"[optimizer]", "[optimiser]", "job.toml:26: optimiser: unknown key. Did you mean optimizer?"},
      {"\"word\"", "\"words\"", "job.toml:10: vocab.kind: unknown value \"words\". Did you mean \"word\"?"},
      {"20 steps", "20 stpes", "job.toml:31: train.until: \"stpes\" is not a unit. Did you mean \"steps\"?"},
      {"dim = 16", "dim = \"16\"", "job.toml:20: model.dim: it must be a whole number"},
      {"dim = 16", "dim = 15", "job.toml:21: model.heads: model.dim (15) must be a multiple"},
      {"dim = 16", "dim = ", "job.toml:20: this is not TOML"},
      {"[data.pairs]", "[data]", "job.toml:2: data.source: a dataset needs a name"},
      {"target = \"train.tgt\"", "", "job.toml:1: data.pairs.target: this key is missing"},
  };
  for (const Words& mistake : cases) {
    write("job.toml", std::string(job).replace(job.find(mistake[0]), mistake[0].size(), mistake[1]));
    EXPECT_TRUE(mentions(refusal({}), {mistake[2]}));
  }
}

TEST_F(Jobs, ImpossibleValuesAreRefusedWithTheirPlace) {
  for (const std::string setting : {"seed=-1",
                                    "model.dropout=1",
                                    "model.layers=0",
                                    "model.layers=1.5",
                                    "model.init=he",
                                    "model.init={normal=0}",
                                    "model.tie_embeddings=yes",
                                    "optimizer.rate=0",
                                    "optimizer.rate=nan",
                                    "optimizer.betas=[0.9]",
                                    "optimizer.betas=[0.9, 1]",
                                    "train.until=5",
                                    "train.until=0 steps",
                                    "train.until=[]",
                                    "batch.tokens=0",
                                    "batch.sortagrad=-1",
                                    "batch.layout=blocks",
                                    "checkpoint.keep=0",
                                    "resources.threads=0",
                                    "resources.memory=5",
                                    "resources.devices=tpu",
                                    "validate.metric=other/loss",
                                    "node.dedup.workers=2",
                                    "node.parse.buffer=big",
                                    "output=",
                                    "model=3",
                                    "vocab.size=2",
                                    "vocab.source.size=2",
                                    "vocab.sample=1 KiB",
                                    "vocab.file=none.spm",
                                    "valid.pairs.shuffle=global",
                                    "seed",
                                    "model.dim.x=1",
                                    "a..b=1"}) {
    EXPECT_TRUE(mentions(refusal({setting}), {"--set " + setting + ": "}));
  }
}

TEST_F(Jobs, AKeyThatWouldHaveNoEffectIsRefused) {
  const std::vector<Words> cases{{"optimizer.kind=sgd", "optimizer.epsilon=1e-8"},
                                 {"optimizer.min_rate=0"},
                                 {"optimizer.decay_until=5 steps"},
                                 {"vocab.kind=sentencepiece", "vocab.min_count=2"},
                                 {"vocab.kind=char", "vocab.sample=1 MiB"},
                                 {"vocab.source.size=9", "vocab.target.size=9", "vocab.size=9"},
                                 {"vocab.file=" + path("train.src").string(), "vocab.size=50"},
                                 {"model.kind=transformer-lm", "model.decoder_layers=1"},
                                 {"data.pairs.fields=[1]"},
                                 {"node.checkpoint.buffer=1 MiB"}};
  for (const Words& sets : cases) {
    EXPECT_TRUE(mentions(refusal(sets), {"does not apply", "--unset " + sets.back().substr(0, sets.back().find('='))}));
  }
  EXPECT_TRUE(mentions(refusal({"validate.every=5 steps"}, {"valid"}), {"no [valid] table"}));
  write_language_model_job(*this);
  for (const char* setting : {"batch.sortagrad=1", "batch.too_long=keep_end"}) {
    EXPECT_TRUE(mentions(refusal({setting}), {"does not apply to blocks"}));
  }
}

TEST_F(Jobs, EachSidesVocabularyTakesWhatItLacksFromTheCommonTable) {
  const std::string file = path("train.src");
  const Job job = load({"vocab.size=50", "vocab.min_count=2", "vocab.source={kind='sentencepiece', sample='1 MiB'}"});
  const Fingerprint fingerprint = fingerprint_of(job);
  EXPECT_EQ(Fingerprint(fingerprint.lower_bound("vocab"), fingerprint.end()),
            (Fingerprint{{"vocab.source.kind", "\"sentencepiece\""},
                         {"vocab.source.sample", "\"1 MiB\""},
                         {"vocab.source.size", "50"},
                         {"vocab.target.kind", "\"word\""},
                         {"vocab.target.min_count", "2"},
                         {"vocab.target.size", "50"}}));
  EXPECT_EQ(load({"vocab.size=50", "vocab.source.file=" + file}).vocabularies[1].size, 50);
  const Job one_given = load({"vocab.file=" + file, "vocab.target.size=9"});
  EXPECT_EQ(one_given.vocabularies[0].file, file);
  EXPECT_EQ(one_given.vocabularies[1].file, "");
  EXPECT_TRUE(mentions(fingerprint_of(one_given).at("vocab.source.file"), {"hash"}));
  EXPECT_EQ(fingerprint_of(load({"vocab.sample=32 MiB"})), fingerprint_of(load()));

  write_language_model_job(*this);
  EXPECT_TRUE(mentions(refusal({"vocab.target.size=9"}), {"a language model has one vocabulary"}));
}

TEST_F(Jobs, TheDataMustHaveTheFieldsThatTheModelTakes) {
  EXPECT_TRUE(mentions(refusal({"model.kind=transformer-lm", "data.pairs.alignment=" + path("train.src").string()}),
                       {"a language model takes a text, or a prompt and its completion"}));
  const std::string files = "data.pairs.files=" + path("train.src").string();
  EXPECT_TRUE(mentions(refusal({files}), {"either `files`, or `source` and `target`"}));
  EXPECT_TRUE(mentions(refusal({files}, {"data"}), {"a translation model takes two fields"}));
  EXPECT_EQ(load({"data.pairs.files=" + write("PAIRS.TSV.gz", "").string()}, {"data"}).data[0].format,
            Dataset::Format::tsv);
  EXPECT_TRUE(mentions(refusal({files, "data.pairs.format=parlai", "data.pairs.fields=[1, 2]"}, {"data"}),
                       {"a dialogue always gives two"}));
}

TEST_F(Jobs, SetTakesTomlOrABareStringAndUnsetBringsBackTheDefault) {
  const Job job = load({"train.until=['5 steps', '1 h']", "batch.pool=4e6", "output=2024", "model.init.uniform=0.1"},
                       {"optimizer.clip"});
  EXPECT_EQ(job.plan.until[1].amount, 3600);
  EXPECT_EQ(job.batch.pool, 4000000);
  EXPECT_EQ(job.output, std::filesystem::current_path() / "2024");
  EXPECT_EQ(job.model->init.kind, gpu::Init::Kind::uniform);
  EXPECT_EQ(job.optimizer.clip, 0);
  EXPECT_EQ(load().output, path("runs/job"));
  EXPECT_TRUE(mentions(refusal({}, {"optimizer.clop"}), {"Did you mean clip?"}));
}

TEST_F(Jobs, TheResolvedJobMeansTheSameFromAnotherFolder) {
  const Job job =
      load({"optimizer.schedule=cosine", "optimizer.decay_until=['2 h', '0.1 epochs']", "node.parse.workers=3",
            "vocab.target.size=9", "model.init={normal=0.02}", "output=" + path("a \"b\"\\é").string()});
  const Job again = load_job({write("elsewhere/resolved.toml", to_toml(job.resolved))});
  EXPECT_EQ(to_toml(again.resolved), to_toml(job.resolved));
  EXPECT_EQ(again.output, job.output);
  EXPECT_EQ(fingerprint_of(again), fingerprint_of(job));
}

TEST_F(Jobs, AFileSavedOnWindowsIsTheSameJob) {
  const std::string expected = to_toml(load().resolved);
  std::string windows = "\xef\xbb\xbf";
  for (const std::string& line : lines_of(read("job.toml"))) windows += line + "\r\n";
  write("job.toml", windows);
  EXPECT_EQ(to_toml(load().resolved), expected);
  write("job.toml", std::string("\xff\xfe[\0", 4));
  EXPECT_TRUE(mentions(refusal({}), {"not UTF-8"}));
}

TEST_F(Jobs, NodeTablesSetWorkersAndBuffers) {
  const Job job = load({"node.tokenize.workers=5", "node.parse.buffer=48 KiB"});
  const graph::Profile profile = wire_training(job, {}, {})->graph().profile();
  for (const graph::NodeProfile& node : profile.nodes) {
    EXPECT_EQ(node.workers == 5, node.kind == "tokenize") << node.name;
    EXPECT_EQ(node.buffer_bytes == 48 << 10, node.kind == "parse") << node.name;
  }
}

}  // namespace
}  // namespace flowtrain::test
