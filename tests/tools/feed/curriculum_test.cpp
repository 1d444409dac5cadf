#include <set>

#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

const std::string two_datasets = R"([data.a]
files = "a.tsv"
[data.b]
files = "b.tsv"
)";

const std::string stages = R"([[modifier]]
kind = "upper_case"
probability = 0.3

[[stage]]
name = "warm"
mix = { a = 3, b = 1 }
until = "1 epoch of b"

[[stage]]
name = "main"
mix = { a = 1 }
until = "1.5 epochs of a"
modifiers = [{ kind = "merge", probability = 0.2 }, { kind = "noise", probability = 0.1 }, { kind = "typos", probability = 0.3 }]
)";

const std::string model = R"([vocab]
kind = "char"
[batch]
tokens = 400
length = 60
pool = 1200
[model]
kind = "transformer"
layers = 1
dim = 8
heads = 1
ffn = 8
[train]
log_every = "1 step"
)";

class Curricula : public testing::Test, public Sandbox {
 protected:
  Curricula() {
    for (const auto& [name, count] : {std::pair<std::string, int>("a", 100), {"b", 20}}) {
      std::string text;
      for (int line = 0; line < count; ++line) {
        text.append(name).append(std::to_string(line)).append(" one two\tuno dos ").append(name).append("\n");
      }
      write(name + ".tsv", text);
    }
    write("job.toml", two_datasets + stages);
  }

  Words feed(const Words& settings) const { return lines_of(succeed(with_settings({"feed"}, settings)).out); }
  Outcome train(const Words& settings) const { return run(with_settings({"run"}, settings)); }
  void add_model() const { write("job.toml", two_datasets + stages + model); }
  std::string weights(const std::string& output) const { return read(output + "/checkpoints/last/model.safetensors"); }

  const Words plain{"modifier=[]", "stage.main.modifiers=[]"};
};

TEST_F(Curricula, FeedMixesStageByStageAndEachEpochHasANewOrder) {
  const Outcome outcome = succeed(with_settings({"feed", "--report", "report.json"}, plain));
  EXPECT_TRUE(mentions(outcome.err, {"stage warm begins, after 0 records", "stage main begins, after 80 records"}));
  Words of_a;
  std::ranges::copy_if(lines_of(outcome.out), std::back_inserter(of_a),
                       [](const auto& line) { return line[0] == 'a'; });
  ASSERT_EQ(of_a.size(), 60 + 150);
  const Words first(of_a.begin(), of_a.begin() + 100);
  const Words second(of_a.begin() + 100, of_a.begin() + 200);
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), 100);
  EXPECT_THAT(second, testing::UnorderedElementsAreArray(first));
  EXPECT_NE(second, first);
  EXPECT_EQ(json("report.json")["data"]["b"]["kept"], 20);
}

TEST_F(Curricula, TheStreamDependsOnTheSeedAndNotOnThreadsBlocksOrShuffleMemory) {
  const Words expected = feed({"stage.main.until=20 epochs of a"});
  EXPECT_EQ(feed({"stage.main.until=20 epochs of a", "resources.threads=1", "node.mix.buffer=2 KiB"}), expected);
  EXPECT_EQ(feed({"stage.main.until=20 epochs of a", "node.modify.workers=7", "resources.memory=1 MiB"}), expected);
  EXPECT_NE(feed({"stage.main.until=20 epochs of a", "seed=2"}), expected);
}

TEST_F(Curricula, TheFirstEndThatIsReachedStopsAFeed) {
  const auto count = [&](Words settings) {
    settings.insert(settings.end(), plain.begin(), plain.end());
    return feed(settings).size();
  };
  EXPECT_EQ(count({"train.until=90 records"}), 90);
  EXPECT_EQ(count({"train.until=1e6 records"}), 230);
  EXPECT_EQ(count({"train.until=1.25 epochs", "data.a.shuffle=none"}), 105);
  EXPECT_EQ(count({"stage.warm.until=7 records"}), 157);
  EXPECT_EQ(count({"stage.main.until=forever", "train.until=1000 records"}), 1000);
  EXPECT_EQ(count({"stage.main.until=forever", "train.until=10 steps"}), 180);
  EXPECT_EQ(lines_of(shell("$FLOWTRAIN feed --set stage.main.until=forever | head -n 5000").out).size(), 5000);
}

TEST_F(Curricula, MistakesAreExit2BeforeAnyWork) {
  const std::vector<Words> cases{
      {"stage.warm.mix={a=1}", "stage.warm.until: it can never be reached, as the stage gives b no weight"},
      {"stage.warm.until=forever", "the next can never be reached"},
      {"stage.warm.mix.a=-1", "stage.warm.mix.a: it must be at least 0"},
      {"stage.main.mix.a=0", "no dataset has a weight above 0"},
      {"stage.warm.mix.c=1", "stage.warm.mix.c: unknown key"},
      {"stage.warm.until=2 epochs of c", "unknown value \"c\""},
      {"stage.warm.until=500 steps", "only a job with a [model] has tokens and steps"},
      {"stage.warm.until=soon", "is not a stage's end"},
      {"stage.warm.until=0 records", "it must be above 0"},
      {"stage.main.name=warm", "an earlier stage has this name"},
      {"stage.wram.until=forever", "the job has no stage wram. Did you mean warm?"},
      {"stage.warm.rate=0.1", "it does not apply to a job with no [model]"},
      {"stage=[]", "the job has 2 datasets, and no stage that mixes them"},
      {"stage={name='warm'}", "Begin each with [[stage]]"},
      {"modifier.upper_case.kind=uppercase", "Did you mean \"upper_case\"?"},
  };
  for (const Words& mistake : cases) {
    const Outcome outcome = run({"feed", "--set", mistake[0]});
    EXPECT_TRUE(fails_with(outcome, 2, {mistake[1]}));
    EXPECT_EQ(outcome.out, "");
  }
  add_model();
  EXPECT_TRUE(fails_with(train({"optimizer.schedule=cosine", "stage.warm.until=9 records"}), 2, {"decay_until"}));
}

TEST_F(Curricula, EachStageTrainsWithItsOwnSettingsAndIsMarked) {
  add_model();
  const Words settings{"stage.main.rate=0.002", "stage.main.batch_tokens=120", "optimizer.rate=0.01"};
  const Outcome outcome = succeed(with_settings({"run"}, settings));
  const std::vector<Json> marks = metrics("stage");
  ASSERT_EQ(marks.size(), 2);
  EXPECT_EQ(marks[0], Json({{"event", "stage"}, {"step", 1}, {"stage", "warm"}}));
  EXPECT_TRUE(mentions(outcome.err, {"step " + marks[1]["step"].dump() + "  stage main begins"}));
  int64_t tokens = 0;
  int64_t largest = 0;
  for (const Json& line : metrics("train")) {
    const bool warm = line["step"] < marks[1]["step"];
    EXPECT_EQ(line["stage"], warm ? "warm" : "main");
    EXPECT_EQ(line["rate"], warm ? 0.01 : 0.002);
    const int64_t batch = line["tokens"].get<int64_t>() - std::exchange(tokens, line["tokens"]);
    EXPECT_LE(batch, warm ? 400 : 120);
    largest = std::max(largest, batch);
  }
  EXPECT_GT(largest, 120);
  EXPECT_EQ(report()["epochs"], 3);
  EXPECT_EQ(report()["data"]["b"]["read"], 20);
  EXPECT_TRUE(mentions(succeed(with_settings({"run"}, settings)).out, {"already finished"}));

  // The job as it was run is a job, and the same one.
  succeed({"run", "runs/job/job.toml", "--set", "output=again"});
  EXPECT_TRUE(weights("again") == weights("runs/job"));
}

TEST_F(Curricula, AStagesDropoutTakesThePlaceOfTheModels) {
  add_model();
  succeed(with_settings({"run"}, {"output=model", "model.dropout=0.4"}));
  succeed(with_settings({"run"}, {"output=both", "stage.warm.dropout=0.4", "stage.main.dropout=0.4"}));
  succeed(with_settings({"run"}, {"output=one", "stage.warm.dropout=0.4"}));
  EXPECT_TRUE(weights("both") == weights("model"));
  EXPECT_EQ(metrics("train", "one")[0]["loss"], metrics("train", "model")[0]["loss"]);
  EXPECT_TRUE(weights("one") != weights("model"));
}

TEST_F(Curricula, ResumingAtEveryStepEndsAsAnUnbrokenRun) {
  add_model();
  succeed({"run", "--set", "output=unbroken"});
  const int steps = report("unbroken")["steps"];
  for (int step = 1; step <= steps; ++step) {
    const std::string buffer = step % 2 == 0 ? "2 KiB" : "1 MiB";
    succeed(with_settings({"run"}, {"train.until=" + std::to_string(step) + " steps", "node.mix.buffer=" + buffer}));
  }
  EXPECT_TRUE(mentions(succeed({"run"}).out, {"already finished"}));
  EXPECT_TRUE(weights("runs/job") == weights("unbroken"));
  for (const char* key : {"records", "epochs", "data_digest", "data", "dropped_later"}) {
    EXPECT_EQ(report()[key], report("unbroken")[key]) << key;
  }
  EXPECT_EQ(metrics("stage"), metrics("stage", "unbroken"));
}

TEST_F(Curricula, StagesYetToComeMayChangeAndAFinishedOneMayGoOn) {
  add_model();
  succeed(with_settings({"run"}, {"output=unbroken", "stage.main.until=2 epochs of a"}));
  succeed(with_settings({"run"}, {"train.until=1 step", "stage.main.mix.b=5"}));
  EXPECT_TRUE(fails_with(train({"stage.warm.mix.a=2"}), 2, {"stage.warm.mix.a was 3, and is now 2"}));
  EXPECT_TRUE(fails_with(train({"stage.warm.mix_by=tokens"}), 2, {"stage.warm.mix_by"}));
  EXPECT_TRUE(fails_with(train({"modifier.1.probability=1"}), 2, {"modifier.1.probability was 0.3"}));
  succeed(with_settings({"run"}, {"stage.main.until=1 epoch of a"}));
  succeed(with_settings({"run"}, {"stage.main.until=2 epochs of a"}));
  EXPECT_TRUE(weights("runs/job") == weights("unbroken"));
}

TEST_F(Curricula, AStageWhoseLastRecordsAreAllTooLongStillEnds) {
  add_model();
  write("b.tsv", std::string(99, 'x') + "\tx\n");
  const Words settings{"stage.warm.mix.b=0", "stage.warm.until=1 epoch of a", "stage.main.mix={b=1}",
                       "stage.main.until=1 records", "stage.main.modifiers=[]"};
  succeed(with_settings({"run"}, settings));
  EXPECT_EQ(report()["dropped_later"], Json({{"too_long", 1}}));
  EXPECT_TRUE(mentions(succeed(with_settings({"run"}, settings)).out, {"already finished"}));
}

TEST_F(Curricula, BadAlignmentsAreCountedAndNoneGoodIsAnError) {
  write("job.toml", "[data.a]\nfiles = 'a.tsv'\nshuffle = 'none'\n[[modifier]]\nkind = 'tags'\nprobability = 0\n");
  write("a.tsv", "a b\tc d\t0-0 1-1\na\tc\t0-5\ne\tf\t0-0\n");
  EXPECT_THAT(lines_of(succeed({"feed", "--report", "report.json"}).out), ElementsAre("a b\tc d", "e\tf"));
  EXPECT_EQ(json("report.json")["dropped_later"], Json({{"bad_alignment", 1}}));
  write("a.tsv", "a\tc\t0-5\n");
  EXPECT_TRUE(fails_with(run({"feed"}), 1, {"no record is left: all 1 have a bad_alignment"}));
}

TEST_F(Curricula, GraphAndCheckShowEveryDataset) {
  add_model();
  EXPECT_TRUE(mentions(succeed({"graph"}).out, {"shuffle:a", "shuffle:b", "mix", "modify"}));
  const Json findings = Json::parse(succeed(with_settings({"check", "--json"}, plain)).out);
  EXPECT_EQ(findings["data"]["a"]["kept"], 100);
  EXPECT_EQ(findings["data"]["b"]["kept"], 20);
  succeed(with_settings({"run"}, plain));
  EXPECT_NEAR(findings["expected"]["steps"], report()["steps"], 1);
}

}  // namespace
}  // namespace flowtrain::test
