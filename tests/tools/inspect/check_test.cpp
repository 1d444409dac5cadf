#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

/// `check` and `profile`, which try a job and keep nothing.
class Trying : public testing::Test, public Sandbox {
 protected:
  Trying() { write_translation_job(*this); }

  Json check(const Words& settings) const {
    return Json::parse(succeed(with_settings({"check", "--json"}, settings)).out);
  }

  Json profile(Words flags, const Words& settings) const {
    flags.insert(flags.begin(), {"profile", "--json"});
    return Json::parse(succeed(with_settings(flags, settings)).out);
  }

  void write_small_corpus() const {
    write("train.src", "a b c\na b c\n \nq\na a a a a a a a a\nb\n");
    write("train.tgt", "c b\nc b\nc\nb q q\na\nc c\n");
    write("valid.src", "b\nq q\n");
    write("valid.tgt", "a\nb a c\n");
    write("words.txt", "a\nb\nc\n");
  }
};

TEST_F(Trying, CheckCountsDropsLengthsUnknownWordsAndOverlap) {
  write_small_corpus();
  const Words settings{"vocab.file=words.txt", "data.pairs.dedup=true", "batch.length=8"};
  const Json found = check(settings);
  const Json& data = found["data"]["pairs"];
  EXPECT_EQ(data["read"], 6);
  EXPECT_EQ(data["kept"], 4);
  EXPECT_EQ(data["dropped"], Json({{"empty", 1}, {"duplicate", 1}}));
  EXPECT_EQ(data["too_long"], 1);
  EXPECT_EQ(data["lengths"]["source"],
            Json({{"unit", "tokens"}, {"total", 18}, {"mean", 4.5}, {"median", 2}, {"p99", 10}, {"max", 10}}));
  EXPECT_EQ(data["unknown_rate"], Json({{"source", 1 / 14.0}, {"target", 2 / 8.0}}));
  EXPECT_EQ(data["overlap"], Json({{"valid.pairs", 2}}));
  EXPECT_EQ(found["valid"]["pairs"]["unknown_rate"]["source"], 2 / 3.0);
  EXPECT_EQ(found["scratch"]["needed_bytes"], 0);

  EXPECT_TRUE(mentions(succeed(with_settings({"check"}, settings)).out,
                       {"data.pairs: read 6 records, kept 4", "25.00% unknown", "too_long", "valid.pairs: read 2",
                        "overlap with valid.pairs: 2 records", "memory: ", "scratch: none", "expected time: about"}));
  EXPECT_EQ(check({"data.pairs.exclude_held_out=true"})["data"]["pairs"]["overlap"]["valid.pairs"], 0);
  EXPECT_FALSE(exists("runs"));
}

TEST_F(Trying, CheckCountsWordsWhereThereIsNoModel) {
  write_small_corpus();
  write("job.toml", "[data.d]\nfiles = 'train.src'\nhold_out = 1\n");
  const Json found = check({});
  EXPECT_EQ(found["data"]["d"]["lengths"]["text"]["unit"], "words");
  EXPECT_EQ(found["valid"]["d"]["kept"], 1);
  EXPECT_FALSE(found["expected"].contains("steps"));
}

TEST_F(Trying, CheckForeseesTheCountsAndTheStepsOfARunInEitherLayout) {
  for (const std::string name : {"pairs", "text"}) {
    if (name == "text") write_language_model_job(*this);
    const Words settings{"train.until=3 epochs", "output=" + name, "data." + name + ".filter.min_words=3"};
    const Json found = check(settings);
    succeed(with_settings({"run"}, settings));
    const Json ran = report(name);
    for (const char* key : {"read", "kept", "dropped"}) EXPECT_EQ(found["data"][name][key], ran["data"][name][key]);
    EXPECT_EQ(3 * found["data"][name]["lengths"][name == "text" ? "text" : "target"]["total"].get<int>(),
              ran["tokens"]);
    EXPECT_NEAR(found["expected"]["steps"], ran["steps"], 0.1 * ran["steps"].get<double>());
    EXPECT_GT(found["expected"]["seconds"], 0);
  }
}

TEST_F(Trying, ChecksFiguresForMemoryAndScratchHold) {
  write("big.txt", random_lines(60000, 1));
  write("job.toml", "[data.d]\nfiles = 'big.txt'\ndedup = true\n[resources]\nscratch = 'scratch'\n");
  const auto budget = [](uint64_t bytes) { return "resources.memory=" + std::to_string(bytes / 1024 + 1) + " KiB"; };
  const Json found = check({"resources.memory=1 MiB"});
  const auto bytes = static_cast<double>(read("big.txt").size());
  EXPECT_THAT(found["scratch"]["needed_bytes"].get<double>(),
              testing::AllOf(testing::Gt(bytes), testing::Lt(3 * bytes)));
  EXPECT_EQ(found["scratch"]["folder"], path("scratch").string());

  const uint64_t least = found["memory"]["least_bytes"];
  succeed({"feed", "--set", budget(least)});
  EXPECT_TRUE(fails_with(run({"feed", "--set", budget(least * 9 / 10)}), 2, {"resources.memory"}));

  const uint64_t enough = found["memory"]["without_scratch_bytes"];
  EXPECT_EQ(check({"resources.memory=8 GiB"})["memory"]["without_scratch_bytes"], enough);
  EXPECT_TRUE(std::filesystem::remove(path("scratch")));
  succeed({"feed", "--set", budget(enough)});
  EXPECT_FALSE(exists("scratch"));
  EXPECT_EQ(check({budget(enough)})["scratch"]["needed_bytes"], 0);
  succeed({"feed", "--set", budget(enough * 2 / 3)});
  EXPECT_TRUE(exists("scratch"));
}

TEST_F(Trying, CheckCoversEveryDatasetAndStage) {
  const Words settings{"data.more={source='valid.src', target='valid.tgt'}", "train.until=1e9 steps",
                       "stage=[{name='a', mix={pairs=1}, until='1 epochs of pairs'}, "
                       "{name='b', mix={pairs=1, more=1}, until='5 epochs of more'}]"};
  const Json found = check(settings);
  EXPECT_EQ(found["data"]["more"]["overlap"]["valid.pairs"], 20);
  succeed(with_settings({"run"}, settings));
  EXPECT_NEAR(found["expected"]["steps"], report()["steps"], 0.1 * report()["steps"].get<double>());
}

TEST_F(Trying, CheckFailsWhereTheRunWould) {
  EXPECT_TRUE(fails_with(run({"check", "--set", "batch.length=2"}), 1, {"no record is left", "too_long"}));
  EXPECT_TRUE(fails_with(run({"check", "--set", "resources.memory=64 KiB"}), 2, {"needs at least"}));
  write("valid.src", random_lines(19, 1) + std::string(40, ' ').append("x\n").insert(0, "x x x x x x x x x x x"));
  EXPECT_TRUE(fails_with(run(with_settings({"check"}, {"model.positions=learned", "batch.length=10"})), 1,
                         {"valid.pairs", "13 tokens", "only 10 positions"}));
  write("train.tgt", "one\n");
  EXPECT_TRUE(fails_with(run({"check"}), 1, {"train.tgt ends after 1 line", "train.src"}));
}

TEST_F(Trying, CheckServesAJobThatIsMeantForAnotherMachine) {
  const Outcome outcome = succeed({"check", "--set", "resources.devices=['cuda:0']"});
  EXPECT_TRUE(mentions(outcome.out, {"20 in all", "expected time: not known here"}));
}

TEST_F(Trying, ProfileRunsTheJobsNodesAndLeavesItsOutputFolderAlone) {
  write("runs/job/mine", "");
  for (const Words& flags : {Words{}, Words{"--input-only"}}) {
    const Json found = profile(flags, {"data.pairs.dedup=true"});
    std::map<std::string, Json> nodes;
    for (const Json& node : found["nodes"]) nodes[node["name"]] = node;
    EXPECT_TRUE(nodes.contains("dedup:pairs") && nodes.contains("shuffle:pairs"));
    EXPECT_TRUE(nodes.contains(found["bottleneck"]));
    EXPECT_EQ(nodes[flags.empty() ? "train:cpu" : "train:none"]["items"], 20);
    EXPECT_GT(found["tokens_per_s"], 0);
  }
  EXPECT_TRUE(mentions(succeed({"profile", "--input-only"}).out, {"records/s", "tokens/s", "bottleneck: "}));
  EXPECT_THAT(list("runs/job"), ElementsAre("mine"));
}

TEST_F(Trying, ProfileEndsAnEndlessJobWhenItsTimeIsUp) {
  EXPECT_GT(profile({"--for", "0.1 s"}, {"train.until=1e9 epochs"})["seconds"], 0);
  write("job.toml", "[data.d]\nfiles = 'train.src'\n");
  EXPECT_GT(profile({"--for", "0.1 s"}, {"train.until=1e9 epochs"})["seconds"], 0);
  EXPECT_TRUE(fails_with(run({"profile", "--for", "3 steps"}), 2, {"--for 3 steps", "must be a time"}));
}

TEST_F(Trying, ASilentStandardInputDoesNotHangAProfile) {
  write_small_corpus();
  for (const std::string shuffle : {"global", "window", "none"}) {
    // Opened for writing too, the FIFO never ends.
    const Outcome outcome = shell(
        "rm -f silent; mkfifo silent; $FLOWTRAIN profile --input-only --for '0.1 s' --set vocab.file=words.txt "
        "--set 'data.pairs={files=\"-\", format=\"tsv\", dedup=true, shuffle=\"" +
        shuffle + "\"}' <>silent");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_TRUE(mentions(outcome.out, {"no batch came"}));
  }
}

}  // namespace
}  // namespace flowtrain::test
