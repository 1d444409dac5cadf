// Mixes and stages that go by tokens, a learned BPE, and documents within blocks.

#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

class ByTokens : public testing::Test, public Sandbox {
 protected:
  ByTokens() {
    std::string documents;
    for (int document = 0; document < 30; ++document) {
      std::string text = random_lines(100, document);
      std::ranges::replace(text, '\n', ' ');
      documents += text + "\n";
    }
    write("long.txt", documents);
    write("short.txt", random_lines(5000, 99));
    write("job.toml", R"(
data = { long.files = "long.txt", short.files = "short.txt" }
stage = [{ name = "s", mix = { long = 0.7, short = 0.3 }, mix_by = "tokens", until = "40000 tokens" }]
vocab.kind = "word"
batch = { tokens = 1024, length = 32, pool = 5000 }
model = { preset = "llama", layers = 1, dim = 8 }
)");
  }

  Json train(const Words& settings) const {
    succeed(with_settings({"run", "--restart"}, settings));
    return report();
  }
};

TEST_F(ByTokens, SharesFollowTheWeightsWhereRecordsDifferAHundredfold) {
  const Json stage = train({})["stages"][0];
  EXPECT_NEAR(stage["data"]["short"]["share_of_tokens"], 0.3, 0.006);
  EXPECT_NEAR(stage["tokens"], 40300, 300);
  const Json expected = Json::parse(succeed({"check", "--json", "--set", "output=none"}).out)["stages"][0];
  EXPECT_NEAR(expected["data"]["short"]["share_of_tokens"], 0.3, 1e-6);
  EXPECT_NEAR(expected["data"]["long"]["epochs"], stage["data"]["long"]["epochs"], 0.05);
  // What `feed` writes is the same mix, counted by another program.
  const std::string words = shell(
                                "$FLOWTRAIN feed --set 'train.until=9 epochs' | awk '{ n[NF > 20] += NF + 1 } END { "
                                "print n[0] / (n[0] + n[1]) }'")
                                .out;
  EXPECT_NEAR(std::stod(words), stage["data"]["short"]["share_of_tokens"], 1e-4);
}

TEST_F(ByTokens, AMixByRecordsThatStarvesADatasetSaysSo) {
  for (const char* command : {"check", "run"}) {
    const Outcome outcome = succeed({command, "--unset", "stage.s.mix_by"});
    EXPECT_TRUE(mentions(outcome.err, {"warning: data.short gives", "of its tokens", "mix_by = \"tokens\""}));
    EXPECT_TRUE(mentions(outcome.out + outcome.err, {"data.long: 99.", "% of the tokens", "epochs"}));
  }
  EXPECT_FALSE(mentions(succeed({"check", "--set", "stage.s.mix_by=records"}).err, {"warning"}));
  EXPECT_TRUE(fails_with(run({"feed", "--unset", "model"}), 2, {"stage.s.mix_by", "only a job with a [model]"}));
}

TEST_F(ByTokens, AStageHasItsStepsExactlyInEveryLayoutAndNoBatchDependsOnAStopOrTheMachine) {
  write("job.toml", read("job.toml") + "checkpoint.keep = 1\n");
  const std::string stages =
      "stage=[{name='a', mix={long=1, short=1}, mix_by='tokens', until='37 steps'}, {name='b', mix={long=1}, "
      "until='3000 tokens'}, {name='c', mix={short=1}, until='5 steps', batch_tokens=64}]";
  for (const std::string batch :
       {"batch.layout=blocks", "batch={layout='sentences', too_long='keep_start', tokens=200, length=32, pool=900}",
        "batch={layout='packed', sequences=7, length=700, pool=3000}"}) {
    const Json whole = train({stages, batch});
    EXPECT_EQ(whole["stages"][0]["steps"], 37) << batch;
    EXPECT_EQ(whole["stages"][2]["steps"], 5) << batch;
    train({stages, batch, until(11), "resources.threads=1", "resources.memory=140 MiB"});
    for (const int step : {36, 37, 38, 1000}) succeed(with_settings({"run"}, {stages, batch, until(step)}));
    EXPECT_EQ(report()["data_digest"], whole["data_digest"]) << batch;
    EXPECT_EQ(report()["stages"], whole["stages"]) << batch;
  }
}

TEST_F(ByTokens, MaskedDocumentsScoreAsTheyDoAloneWhateverTheModelReadsFirst) {
  write("few.txt", "ash elm oak\nyew\nfir pine lime palm\n");
  for (const std::string start : {"<|endoftext|>", "<s>"}) {
    train({"stage.s.until=3 steps", "batch.mask_documents=true", "model.init={normal=0.5}",
           "vocab={kind='bpe', size=300, symbols=['<s>'], start_token='" + start + "'}"});
    const auto sum_of = [&](const std::string& file, const Words& settings) {
      const Json score = Json::parse(
          succeed(with_settings({"eval", "runs/job", "--json", "--files", file}, settings)).out)["test"]["given"];
      return score["bits_per_byte"].get<double>() * static_cast<double>(read(file).size());
    };
    // Where one document changes, only its own part of the sum does.
    write("other.txt", "elm ash oak\nyew\nfir pine lime palm\n");
    write("first.txt", "ash elm oak\nlime\n");
    write("second.txt", "elm ash oak\nlime\n");
    const auto leak = [&](const Words& settings) {
      return std::abs(sum_of("few.txt", settings) - sum_of("other.txt", settings) - sum_of("first.txt", settings) +
                      sum_of("second.txt", settings));
    };
    EXPECT_LT(leak({}), 1e-4) << start;
    EXPECT_GT(leak({"batch.mask_documents=false"}), 1e-3) << start;
  }
  EXPECT_TRUE(fails_with(run(with_settings({"check"}, {"batch.layout=packed", "batch.mask_documents=true"})), 2,
                         {"only with layout"}));
}

TEST_F(ByTokens, ALearnedBpeIsATokenizerFileThatGivesTheSameBatches) {
  const std::string learn = "vocab={kind='bpe', size=300, symbols=['<sep>'], end_token='</s>', split_digits=true}";
  const Json learned = train({learn, "stage.s.until=2 steps"});
  const std::string text = read("runs/job/learned-vocab/tokenizer.json");
  const Json tokenizer = Json::parse(text);
  EXPECT_EQ(tokenizer["added_tokens"][0]["content"], "</s>");
  EXPECT_EQ(tokenizer["added_tokens"][1]["id"], 299);
  train({learn, "stage.s.until=2 steps", "resources.threads=1"});
  EXPECT_EQ(read("runs/job/learned-vocab/tokenizer.json"), text);
  write("tokenizer.json", text);
  EXPECT_EQ(train({"vocab={kind='bpe', file='tokenizer.json'}", "stage.s.until=2 steps"})["data_digest"],
            learned["data_digest"]);
  for (const Words& each : {Words{"size=256", "needs 257 tokens"},
                            {"end_token='end'", "inside marks"},
                            {"normalize='nfkc'", "rewrites no text"}})
    EXPECT_TRUE(fails_with(run({"check", "--set", "vocab={kind='bpe', " + each[0] + "}"}), 2, {each[1]}));
}

}  // namespace
}  // namespace flowtrain::test
