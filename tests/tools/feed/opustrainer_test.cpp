#include <fmt/core.h>

#include <csignal>

#include "nodes/job/opustrainer/to_job.h"
#include "tests/support/sandbox.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::string numbered(const std::string& name, int first, int end) {
  std::string text;
  for (int line = first; line < end; ++line) text += fmt::format("{0}{1}\tx{0}{1}\n", name, line);
  return text;
}

/// A state as OpusTrainer lays it out, less most of its random numbers.
std::string their_state(const std::string& stage, int start_epoch, int start_line, const std::string& datasets) {
  return fmt::format(
      "stage: {}\nrandom_state: !!python/tuple\n- 3\n- !!python/tuple\n  - 2147483648\n  - 624\n- null\n"
      "epoch_tracker_state: !!python/object:opustrainer.trainer.EpochTrackerState\n  epoch: {}\n  line: {}\n"
      "datasets: {}\n",
      stage, start_epoch, start_line, datasets);
}

class OpusTrainer : public testing::Test, public Sandbox {
 protected:
  OpusTrainer() {
    write("conf/a.tsv", numbered("a", 0, 200));
    write("conf/b.tsv", numbered("b", 0, 50));
    configure("stages: [one]\none: [a 1, until a 1]");
  }

  void configure(const std::string& rest) {
    write("conf/c.yml", "datasets: {a: a.tsv, b: b.tsv}\nseed: 1\n" + rest + "\n");
  }

  static Words command(Words rest) {
    rest.insert(rest.begin(), {"opustrainer", "-c", "conf/c.yml"});
    return rest;
  }

  std::string fed(const Words& rest = {"-n", "cat"}) { return succeed(command(rest)).out; }

  /// By a trainer that takes so many lines, and stops.
  std::string first_lines(int count) {
    return fed(
        {"-n", "sh", "-c", fmt::format("for n in $(seq {}); do IFS= read -r line; echo \"$line\"; done", count)});
  }

  std::string job() { return fed({"--print-job", "cat"}); }

  const std::string two_stages = "stages: [one, two]\none: [a 0.5, b 0.5, until b 1]\ntwo: [a 1, until a 2]";
};

TEST_F(OpusTrainer, ANullDetokenizerIsMosesUnlessTheRunBeganWithSpaces) {
  write("conf/a.tsv", "a , b\tc .\t0-0\nd , e\tf .\t0-0\n");
  const std::string tags = "stages: [one]\none: [a 1, until a 1]\nmodifiers:\n- Tags: 0\n";
  configure(tags + "  custom_detok_src: null");
  EXPECT_EQ(first_lines(1), "a, b\tc .\n");
  EXPECT_EQ(fed(), "d, e\tf .\n");
  // Without the key, the state is the one that a release which took null for spaces has left.
  std::filesystem::remove(path("conf/c.yml.state"));
  configure(tags);
  EXPECT_EQ(first_lines(1), "a , b\tc .\n");
  configure(tags + "  custom_detok_src: null");
  const auto resumed = succeed(command({"-n", "cat"}));
  EXPECT_EQ(resumed.out, "d , e\tf .\n");
  EXPECT_THAT(resumed.err, testing::HasSubstr("began by joining tokens with spaces"));
}

TEST_F(OpusTrainer, CtrlCEndsTheInputAndSparesATrainerThatItWouldKill) {
  configure("stages: [one]\none: [a 1, until a inf]");
  // As Marian does, it saves at the end of its input, and has no handler for SIGINT.
  Process running = start(command({"sh", "-c", "read -r line; : >ready; cat >/dev/null; echo saved"}));
  running.await([&] { return exists("ready"); });
  running.signal(SIGINT);
  EXPECT_EQ(running.wait().out, "saved\n");
}

TEST_F(OpusTrainer, RerunningAFinishedJobSaysSoAndExitsWithZero) {
  EXPECT_EQ(fed(), numbered("a", 0, 200));
  const Outcome again = run(command({"-n", "echo", "started"}));
  EXPECT_TRUE(fails_with(again, 0, {"already finished", "--do-not-resume"}));
  EXPECT_EQ(again.out, "");
  EXPECT_EQ(fed({"-dn", "cat"}), numbered("a", 0, 200));
}

TEST_F(OpusTrainer, AStateSavedAtAFilesEndSkipsNoEpoch) {
  configure("stages: [one]\none: [a 1, until a 3]");
  EXPECT_EQ(first_lines(200), numbered("a", 0, 200));
  EXPECT_EQ(fed(), numbered("a", 0, 200) + numbered("a", 0, 200));
  write("conf/c.yml.state", their_state("one", 0, 0, "{a: [2, 200, 1], b: [1, 0, 0]}"));
  EXPECT_EQ(fed(), numbered("a", 0, 200) + numbered("a", 0, 200));
}

TEST_F(OpusTrainer, AStageCountsWholeEpochsFromWhereItsDatasetStood) {
  configure("stages: [one, two]\none: [a 0.5, b 0.5, until b 1]\ntwo: [a 1, until a 1]");
  const std::string stream = fed({"-n", "-b", "10", "cat"});
  EXPECT_EQ(lines_of(stream).size(), 300U);
  EXPECT_TRUE(stream.ends_with("xb49\n" + numbered("a", 50, 200) + numbered("a", 0, 50)));
}

TEST_F(OpusTrainer, ATinyWeightIsStillReadAndEndsItsStage) {
  configure("stages: [one]\none: [a 0.995, b 0.005, until b 1]");
  const Words lines = lines_of(fed({"cat"}));
  EXPECT_EQ(std::ranges::count_if(lines, [](const std::string& line) { return line[0] == 'b'; }), 50);
  EXPECT_NEAR(lines.size(), 10000, 200);
}

TEST_F(OpusTrainer, AStageListedTwiceRunsTwiceAndResumesInTheRightOne) {
  configure("stages: [one, two, one]\none: [a 1, until a 1]\ntwo: [b 1, until b 1]");
  EXPECT_EQ(first_lines(260), numbered("a", 0, 200) + numbered("b", 0, 50) + numbered("a", 0, 10));
  EXPECT_EQ(fed(), numbered("a", 10, 200));
}

TEST_F(OpusTrainer, ALastLineWithNoNewlineStaysARecordOfItsOwn) {
  write("conf/a.tsv", numbered("a", 0, 20) + "last\tline");
  EXPECT_THAT(lines_of(fed({"cat"})), testing::UnorderedElementsAreArray(lines_of(read("conf/a.tsv"))));
}

TEST_F(OpusTrainer, ALoneCarriageReturnDoesNotSplitARecord) {
  write("conf/a.tsv", "one\rtwo\teins zwei\nthree\tdrei\r\n");
  EXPECT_EQ(fed(), "one two\teins zwei\nthree\tdrei\n");
}

TEST_F(OpusTrainer, AnInvalidByteDropsOnlyItsRecord) {
  write("conf/a.tsv",
        "good\tgut\nb\xff"
        "d\tschlecht\nfine\tfein\n");
  const Outcome outcome = run(command({"-n", "cat"}));
  EXPECT_TRUE(fails_with(outcome, 0, {"[WARNING] data.a: dropped", "a.tsv:2 (bad_utf8)"}));
  EXPECT_EQ(outcome.out, "good\tgut\nfine\tfein\n");
}

TEST_F(OpusTrainer, AnEmptyDatasetIsNamedAndCanThenBeMended) {
  write("conf/a.tsv", "");
  EXPECT_TRUE(fails_with(run(command({"cat"})), 1, {"[ERROR]", "data.a: no record is left of", "a.tsv"}));
  write("conf/a.tsv", "one\teins\n");
  EXPECT_EQ(fed({"cat"}), "one\teins\n");
}

TEST_F(OpusTrainer, TakesEveryFlagAndLeavesTheRestToTheTrainer) {
  const Outcome outcome = succeed({"opustrainer",
                                   "--config=conf/c.yml",
                                   "-s",
                                   "kept",
                                   "--sync",
                                   "-T",
                                   "temporary",
                                   "-d",
                                   "-n",
                                   "-b",
                                   "1280",
                                   "--chunk-size",
                                   "128",
                                   "-j0",
                                   "--log-level",
                                   "info",
                                   "-l",
                                   "opustrainer.log",
                                   "printf",
                                   "[%s]",
                                   "--config",
                                   "run",
                                   "-d",
                                   "--",
                                   "",
                                   "--help"});
  EXPECT_EQ(outcome.out, "[--config][run][-d][--][][--help]");
  EXPECT_TRUE(exists("kept"));
  EXPECT_THAT(list("conf"), ElementsAre("a.tsv", "b.tsv", "c.yml"));
  EXPECT_EQ(read("opustrainer.log"), outcome.err);
  EXPECT_THAT(lines_of(outcome.err),
              testing::Each(testing::MatchesRegex(R"(\[[0-9-]{10} [0-9:]{8}\] \[Trainer\] \[INFO\] .+)")));
  EXPECT_THAT(succeed(command({"--log-level", "WARNING", "--", "cat"})).err, IsEmpty());
  EXPECT_TRUE(fails_with(run(command({"--conf", "x", "cat"})), 2, {"--conf"}));
  EXPECT_TRUE(fails_with(run(command({"-b", "many", "cat"})), 2, {"many"}));
  EXPECT_TRUE(fails_with(run({"opustrainer", "cat"}), 2, {"--config"}));
  EXPECT_EQ(run(command({"-d", "sh", "-c", "exit 7"})).status, 7);
}

TEST_F(OpusTrainer, TheTrainerOfTheYamlIsSplitButNeverExpanded) {
  configure("stages: [one]\none: [a 1, until a 1]\ntrainer: printf [%s] $HOME 'a b'\\ c \"\\\"\\x\" ''");
  EXPECT_EQ(fed({}), "[$HOME][a b c][\"\\x][]");
  EXPECT_TRUE(mentions(error_of([] { opustrainer::split_words("marian 'a"); }), {"does not close"}));
}

TEST_F(OpusTrainer, AnchorsMergeKeysAndStageModifiersTranslate) {
  write("conf/c.yml", R"(
version: 1
common: &common
  - &upper {UpperCase: 1}
plain: &plain
  mix: [news.2019 0.5, news.2019 0.5, until news.2019 1]
  modifiers: []
datasets: {news.2019: [b.tsv], unused: a.tsv}
stages: [skipped, first stage, second, third]
skipped: [unused 1, until unused 0]
first stage: *plain
second:
  <<: *plain
  modifiers: [*common, [{TitleCase: "0"}]]
third: [news.2019 1e-3, until news.2019 1]
modifiers: [{<<: *upper}]
num_fields: 1
seed: 1_111
)");
  const Words lines = lines_of(fed());
  ASSERT_EQ(lines.size(), 150U);
  EXPECT_THAT((Words{lines[0], lines[50], lines[100]}), ElementsAre("b0", "B0", "B0"));
  EXPECT_TRUE(mentions(job(), {"seed = 1111", "[data.news_2019]", "name = \"first_stage\"", "kind = \"title_case\""}));
}

TEST_F(OpusTrainer, ThePrintedJobFeedsTheSameStream) {
  configure(two_stages + "\nmodifiers: [{UpperCase: 0.3}, {Typos: 0.5, char_swap: 1}, {Noise: 0.1, max_words: 2}]");
  write("elsewhere/job.toml", job());
  EXPECT_FALSE(exists("conf/c.yml.state"));
  EXPECT_EQ(succeed({"run", "elsewhere/job.toml"}).out, fed({"-j", "3", "cat"}));
}

TEST_F(OpusTrainer, AWrongConfigurationIsRefusedWithItsLine) {
  const std::string stage = "stages: [one]\none: [a 1, until a 1]\n";
  for (const auto& [yaml, cause] : std::vector<std::pair<std::string, std::string>>{
           {"stages: [one]\none: [aa 1, until a 1]", "c.yml:4: unknown dataset \"aa\". Did you mean a?"},
           {"stages: [one]\none: [a -1, until a 1]", "c.yml:4: the weight of a must be a number, at least 0"},
           {"stages: [one]\none: [a 1, b 0, until b 1]", "c.yml:4: the stage waits for b, which it never reads"},
           {"stages: [one]\none: [a 1]", "must end with `until"},
           {"stages: [one]\none: [a: 1, until a 1]", "with no colon"},
           {"stages: [one]\none: [a 1, until a 0.5]", "a whole number"},
           {"stages: [two]", "c.yml:3: the stage \"two\" is not defined"},
           {"stages: []", "no stage to run"},
           {"", "`stages` is missing"},
           {stage + "modifiers: [Uppercase: 1]", "c.yml:5: unknown modifier \"Uppercase\". Did you mean UpperCase?"},
           {stage + "modifiers: [{Noise: 1, max_word: 2}]", "c.yml:5: modifier.1.max_word: unknown key"},
           {stage + "modifiers: [{UpperCase: 1, TitleCase: 1}]", "Put a dash before it"},
           {stage + "modifiers: [UpperCase: often]", "c.yml:5: modifier.1.probability"},
           {stage + "num_fields: 2\nmodifiers: [Tags: 0.1]", "alignments"},
           {"stages:\n\t- one", "not tabs"},
           {stage + "version: 2", "the only version is 1"},
           {stage + "modifiers: &loop [*loop]", "no end"},
           {stage + "modifiers: [", "this is not YAML"}}) {
    configure(yaml);
    EXPECT_TRUE(fails_with(run(command({"touch", "started"})), 2, {cause}));
  }
  configure(stage);
  EXPECT_TRUE(fails_with(run(command({})), 2, {"there is no trainer"}));
  std::filesystem::remove(path("conf/a.tsv"));
  EXPECT_TRUE(fails_with(run(command({"touch", "started"})), 2, {"c.yml:1", "a.tsv"}));
  EXPECT_FALSE(exists("started") || exists("conf/c.yml.state"));
}

TEST_F(OpusTrainer, AChangedConfigurationDoesNotResume) {
  first_lines(10);
  write("conf/a.tsv", numbered("a", 0, 100));
  EXPECT_TRUE(fails_with(run(command({"-n", "cat"})), 2, {"data.a.files was", "--do-not-resume"}));
}

TEST_F(OpusTrainer, Sigusr1LogsThePositionAndFeedingGoesOn) {
  configure(two_stages);
  Process process = start(command({"-n", "sh", "-c", "for n in $(seq 280); do read -r line; done; exec sleep 600"}));
  process.await_log("started the trainer");
  process.await([&] {
    process.signal(SIGUSR1);
    return bool(mentions(process.log(), {"[INFO] At stage two", "Dataset a: overall epochs   1.0000000030",
                                         "Dataset b: overall epochs   1.0000000000"}));
  });
  process.signal(SIGTERM);
  EXPECT_EQ(process.wait().status, 143);
  EXPECT_EQ(fed(), numbered("a", 30, 200) + numbered("a", 0, 50));
}

TEST_F(OpusTrainer, TakesOverAtTheSameStageEpochAndLine) {
  configure(two_stages);
  const std::string state = their_state("two", 0, 50, "\n  a:\n  - 2\n  - 120\n  - 1\n  b:\n  - 2\n  - 50\n  - 1");
  write("conf/c.yml.state", state);
  EXPECT_EQ(first_lines(30), numbered("a", 120, 150));
  EXPECT_EQ(read("conf/c.yml.state.opustrainer"), state);
  EXPECT_EQ(fed(), numbered("a", 150, 200) + numbered("a", 0, 50));

  write("conf/c.yml.state", their_state("one", 0, 0, "{a: [1, 40, 0], b: [1, 40, 0]}"));
  EXPECT_EQ(lines_of(fed({"cat"})).size(), 420U);
  write("conf/c.yml.state", their_state("one", 0, 0, "{a: [1, 50, 0], b: [2, 50, 1]}"));
  EXPECT_EQ(lines_of(fed({"cat"})).size(), 400U);
  write("conf/c.yml.state", their_state("''", 0, 50, "{a: [3, 50, 2], b: [2, 50, 1]}"));
  EXPECT_TRUE(fails_with(run(command({"false"})), 0, {"already finished"}));
}

TEST_F(OpusTrainer, AStateFileIsOnlyReadAsData) {
  const std::string state = their_state("one", 0, 0, "{a: [1, 190, 0]}");
  write("conf/c.yml.state", state + "extra: !!python/object/apply:os.system ['touch executed']\n");
  EXPECT_EQ(fed(), numbered("a", 190, 200));
  EXPECT_FALSE(exists("executed"));
  for (const auto& [text, cause] : {std::pair(their_state("other", 0, 0, "{}"), "has no stage \"other\""),
                                    {their_state("one", 0, 0, "{c: [1, 0, 0]}"), "has no dataset \"c\""},
                                    {their_state("one", 0, 0, "{a: [1, -5, 0]}"), "not a count"},
                                    {their_state("one", 3, 0, "{a: [1, 5, 0]}"), "began past"},
                                    {state.substr(0, 40), "not a state of OpusTrainer's"},
                                    {"", "is empty"}}) {
    write("conf/c.yml.state", text);
    EXPECT_TRUE(fails_with(run(command({"cat"})), 2, {"c.yml.state", cause, "--do-not-resume"}));
    EXPECT_EQ(read("conf/c.yml.state"), text);
  }
}

}  // namespace
}  // namespace flowtrain::test
