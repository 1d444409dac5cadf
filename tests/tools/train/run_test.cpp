#include <fcntl.h>
#include <unistd.h>

#include <cmath>

#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

class Training : public testing::Test, public Sandbox {
 protected:
  Training() { write_translation_job(*this); }

  /// From the beginning. Gives the report.
  Json train(const Words& settings) {
    succeed(with_settings({"run", "--restart"}, settings));
    return report();
  }

  std::vector<int> steps_of(const std::string& event) {
    std::vector<int> steps;
    for (const Json& line : metrics(event)) steps.push_back(line.at("step"));
    return steps;
  }

  /// With one for each line's end.
  int words_in(const std::string& name) {
    const std::string text = read(name);
    return static_cast<int>(std::ranges::count(text, ' ') + 2 * std::ranges::count(text, '\n'));
  }
};

TEST_F(Training, WritesTheOutputFolder) {
  const Outcome outcome = succeed(with_settings({"run"}, {"train.until=2 epochs"}));
  EXPECT_THAT(list("runs/job"), ElementsAre(".lock", "checkpoints", "job.toml", "metrics.jsonl", "profile.html",
                                            "profile.json", "report.json", "tensorboard", "train.log"));
  EXPECT_THAT(list("runs/job/checkpoints/best"),
              ElementsAre("model.safetensors", "optimizer.safetensors", "state.json", "vocab.json"));
  EXPECT_TRUE(mentions(outcome.out, {"finished", "valid.pairs: loss"}));
  for (const std::string& log : {outcome.err, read("runs/job/train.log")}) {
    EXPECT_TRUE(mentions(log, {"step 5  loss", "tokens/s", "starved", "train:cpu", "bottleneck: "}));
    EXPECT_EQ(log.find_first_of("\r\x1b"), std::string::npos);
  }

  const Json result = report();
  EXPECT_EQ(result["status"], "finished");
  EXPECT_EQ(result["reason"], "until");
  EXPECT_EQ(result["tokens"], 2 * words_in("train.tgt"));
  EXPECT_EQ(result["records"], 400);
  EXPECT_EQ(result["data"], Json::parse(R"({"pairs": {"read": 200, "kept": 200, "dropped": {}}})"));
  EXPECT_GT(result["tokens_per_s"], 0);
  const Json& score = result["valid"]["pairs"];
  EXPECT_DOUBLE_EQ(score["perplexity"], std::exp(score["loss"].get<double>()));
  EXPECT_EQ(metrics("valid").back()["step"], result["steps"]);
  EXPECT_LT(metrics("train").back()["loss"], metrics("train").front()["loss"]);
}

TEST_F(Training, TheBatchesDependOnTheSeedAndNotOnThreadsWorkersOrMemory) {
  write("train.src", random_lines(3000, 1));
  write("train.tgt", random_lines(3000, 2));
  for (const std::string shuffle : {"global", "none"}) {
    const auto digest = [&](Words settings) {
      settings.insert(settings.end(), {"data.pairs.shuffle=" + shuffle, "data.pairs.dedup=true", "batch.tokens=512",
                                       "batch.pool=3000", "vocab={size=60}", "train.until=1.5 epochs"});
      return train(settings)["data_digest"];
    };
    const Json one = digest({"resources.threads=1"});
    EXPECT_EQ(digest({"resources.threads=2", "resources.memory=8 MiB"}), one);
    EXPECT_EQ(digest({"resources.threads=8", "node.tokenize.buffer=16 KiB", "node.parse.workers=7"}), one);
    const Json profile = json("runs/job/profile.json");
    for (const Json& node : profile["nodes"]) {
      EXPECT_LE(node["buffer_peak_bytes"], node["buffer_bytes"]) << node["name"];
    }
    EXPECT_NE(digest({"seed=2"}), one);
  }
}

TEST_F(Training, IntervalsCountEpochsTokensAndRecords) {
  const int epoch = train({"train.until=1 epoch", "data.pairs.shuffle=none"})["steps"];
  train({"train.until=2 epochs", "validate.every=1 epoch", "data.pairs.shuffle=none"});
  EXPECT_THAT(steps_of("valid"), ElementsAre(epoch, 2 * epoch));
  EXPECT_NEAR(train({"train.until=0.5 epochs"})["records"], 110, 10);
  EXPECT_NEAR(train({"train.until=300 tokens"})["tokens"], 332, 32);
  EXPECT_EQ(train({"train.until=30 records", "batch.sequences=3"})["steps"], 10);
  EXPECT_GE(train({"train.until=0.01 s"})["seconds"], 0.01);
}

TEST_F(Training, AGivenVocabularyNeedsAPassAheadOnlyToCountAnEpoch) {
  write("words.txt", "oak\nelm\n");
  const Words given{"vocab={kind='word', file='words.txt', max_unknown=1}", "data.pairs.shuffle=none"};
  train(given);
  EXPECT_FALSE(json("runs/job/profile.json").contains("prepare"));
  EXPECT_NEAR(train({given[0], given[1], "train.until=0.5 epochs"})["records"], 110, 10);
  EXPECT_TRUE(json("runs/job/profile.json").contains("prepare"));
}

TEST_F(Training, TheReportGivesTheBestCheckpointsScores) {
  // A held-out set that training makes worse, since it has nothing but unknown words.
  write("valid.src", "q q q q q q q q q\n");
  write("valid.tgt", "q q q q q q q q q\n");
  const Json result = train({"validate.every=2 steps", "checkpoint.every=2 steps", "checkpoint.keep=2",
                             "test.same={source='valid.src', target='valid.tgt'}"});
  const std::vector<Json> scores = metrics("valid");
  const Json best = *std::ranges::min_element(scores, {}, [](const Json& line) { return line["loss"].get<double>(); });
  ASSERT_LT(best["step"], 16);
  const std::string folder = "step-" + best["step"].dump();
  EXPECT_THAT(list("runs/job/checkpoints"),
              testing::UnorderedElementsAre("best", "last", folder, "step-18", "step-20"));
  EXPECT_EQ(std::filesystem::read_symlink(path("runs/job/checkpoints/best")), folder);
  EXPECT_EQ(result["valid"]["pairs"]["loss"], best["loss"]);
  EXPECT_EQ(result["test"]["same"], result["valid"]["pairs"]);
  EXPECT_THAT(steps_of("test"), ElementsAre(best["step"]));
}

TEST_F(Training, HeldOutLossIsByTokenAndHasNoSmoothingOrDropout) {
  write("a.src", "oak elm\n");
  write("b.src", "fir\n");
  write("a.tgt", "elm oak ash ash ash\n");
  write("b.tgt", "fir\n");
  // With a rate too small to move a weight, the settings of training can make no difference.
  const Words sets{"optimizer.rate=1e-30", "valid.a={source='a.src', target='a.tgt'}",
                   "valid.b={source='b.src', target='b.tgt'}", "valid.both={source='?.src', target='?.tgt'}"};
  const Json valid = train(sets)["valid"];
  EXPECT_NEAR(valid["both"]["loss"], (6 * valid["a"]["loss"].get<double>() + 2 * valid["b"]["loss"].get<double>()) / 8,
              1e-5);
  EXPECT_EQ(train({sets[0], sets[1], "train.label_smoothing=0.5", "model.dropout=0.5"})["valid"]["a"], valid["a"]);
}

TEST_F(Training, LosingMoreThanAFifthAsTooLongIsAWarningAndACutLosesNone) {
  const auto log_of = [&](Words settings) {
    settings.emplace_back("train.until=1 epoch");
    return succeed(with_settings({"run", "--restart"}, settings)).err;
  };
  EXPECT_TRUE(mentions(log_of({"batch.length=6"}), {"too_long", "more than a fifth", "keep_start"}));
  // These are few of the records, but they are the longest.
  EXPECT_TRUE(mentions(log_of({"batch.length=9"}), {"of the tokens", "more than a fifth"}));
  for (const char* name : {"train.src", "train.tgt"}) write(name, read(name) + read(name));
  const std::string short_ones = shell("yes ash elm | head -n 400").out;
  for (const char* name : {"train.src", "train.tgt"}) write(name, read(name) + short_ones);
  const std::string few = log_of({"batch.length=9"});
  write_translation_job(*this);
  EXPECT_TRUE(mentions(few, {"too_long"}) && !mentions(few, {"a fifth"}));
  EXPECT_FALSE(
      mentions(log_of({"batch.length=3", "batch.too_long=keep_end", "model.positions=learned"}), {"too_long"}));
  EXPECT_EQ(report()["tokens"], 200 * 3);
}

TEST_F(Training, WithNoValidationSetTheBestIsTheLast) {
  succeed({"run", "--unset", "valid", "--set", "checkpoint.every=5 steps"});
  EXPECT_EQ(std::filesystem::read_symlink(path("runs/job/checkpoints/best")), "step-20");
  EXPECT_EQ(report()["valid"], Json::object());
}

TEST_F(Training, AVocabularyBeyondTheCorpusShrinksWithANotice) {
  EXPECT_TRUE(
      mentions(succeed(with_settings({"run"}, {"vocab={size=8000}"})).err, {"vocab.size is 8000", "gives only"}));
  EXPECT_TRUE(exists("runs/job/checkpoints/last/vocab.spm"));
}

TEST_F(Training, ALanguageModelTrainsOnEveryCharacterInEitherLayout) {
  write_language_model_job(*this);
  write("train.txt", "tab\there\r\n\nCR\rhere\n");
  for (const std::string layout : {"blocks", "sentences"}) {
    const Json result = train(
        {"batch.layout=" + layout, "model.positions=sinusoidal", "train.until=3 epochs", "data.text.keep_empty=true"});
    EXPECT_EQ(result["tokens"], 3 * (9 + 1 + 8));
    EXPECT_THAT(json("runs/job/checkpoints/last/vocab.json")["tokens"], testing::IsSupersetOf({"\t", "\r"}));
  }
}

TEST_F(Training, ABudgetTooSmallIsRefusedAtTheStartWithAFigureThatWorks) {
  const Outcome refused = run(with_settings({"run"}, {"batch.pool=1e6", "resources.memory=4 MiB"}));
  ASSERT_TRUE(fails_with(refused, 2, {"resources.memory is 4 MiB", "at least ", "batch.pool"}));
  EXPECT_FALSE(exists("runs"));
  const int needed = std::stoi(refused.err.substr(refused.err.find("at least ") + 9));
  EXPECT_EQ(train({"batch.pool=1e6", "resources.memory=" + std::to_string(needed) + " MiB"})["status"], "finished");
}

TEST_F(Training, TheUsersOwnJobFileIsNeverOverwrittenOrMoved) {
  const std::string job = read("job.toml");
  succeed({"run", "--set", "output=."});
  succeed({"run", "--set", "output=.", "--restart"});
  EXPECT_EQ(read("job.toml"), job);
  EXPECT_TRUE(exists("job.resolved.toml") && exists("previous-1/job.resolved.toml") && exists("train.src"));
}

TEST_F(Training, ATerminalGetsAProgressLine) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  ASSERT_TRUE(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
  Process process({program_path(), "run"}, {{"TERM", "xterm"}}, path(""), path("out"), ptsname(terminal));
  std::string screen;
  std::array<char, 4096> bytes{};
  for (ssize_t got = 0; (got = ::read(terminal, bytes.data(), bytes.size())) > 0;) screen.append(bytes.data(), got);
  close(terminal);
  EXPECT_EQ(process.wait().status, 0);
  EXPECT_THAT(screen, testing::ContainsRegex("\rstep 10  loss [0-9.]+  [0-9,]+ tokens/s  [0-9a-z ]+ left\x1b"));
  EXPECT_FALSE(mentions(screen, {"epoch 0."}));
  EXPECT_TRUE(mentions(read("runs/job/train.log"), {"epoch 0."}));
}

}  // namespace
}  // namespace flowtrain::test
