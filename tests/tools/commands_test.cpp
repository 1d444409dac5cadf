#include <set>

#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

class Commands : public testing::Test, public Sandbox {};

Words sorted(Words lines) {
  std::ranges::sort(lines);
  return lines;
}

TEST_F(Commands, HelpAndVersionGoToStandardOutput) {
  EXPECT_TRUE(mentions(succeed({"--help"}).out, {"run", "graph", "feed", "init"}));
  EXPECT_TRUE(mentions(succeed({"run", "--help"}).out, {"--restart", "--set", "--unset"}));
  EXPECT_THAT(succeed({"--version"}).out, testing::MatchesRegex("flowtrain [0-9]+\\.[0-9]+\\.[0-9]+\n"));
}

TEST_F(Commands, AWrongCommandLineIsExit2) {
  EXPECT_TRUE(fails_with(run({}), 2, {"Usage"}));
  EXPECT_TRUE(fails_with(run({"rnu"}), 2, {"Did you mean `run`?"}));
  EXPECT_TRUE(fails_with(run({"embed"}), 2, {"RUN is required"}));
  EXPECT_TRUE(fails_with(run({"run", "--dot"}), 2, {"--dot"}));
  EXPECT_TRUE(fails_with(run({"run", "a.toml", "b.toml"}), 2, {"b.toml"}));
}

TEST_F(Commands, PathsInTheJobAreRelativeToItAndThoseOfSetToTheWorkingFolder) {
  write("jobs/j.toml", "[data.d]\nfiles = 'text'\n");
  write("jobs/text", "beside the job\n");
  write("text", "in the working folder\n");
  EXPECT_EQ(succeed({"feed", "jobs/j.toml"}).out, "beside the job\n");
  EXPECT_EQ(succeed({"feed", "--set", "data.d.files=text", "jobs/j.toml"}).out, "in the working folder\n");
  EXPECT_TRUE(fails_with(run({"run", "jobs/j.toml"}), 2, {"no [model]"}));
}

TEST_F(Commands, GraphvizDrawsTheGraphAndItsNodesAreTheProfiles) {
  write_translation_job(*this);
  const std::string sets = " --set data.pairs.dedup=true --set \"test.t={source='valid.src', target='valid.tgt'}\"";
  ASSERT_EQ(shell("$FLOWTRAIN run" + sets).status, 0);
  const Json profile = json("runs/job/profile.json");
  Words profiled;
  for (const Json& node : profile["nodes"]) profiled.push_back(node["name"]);
  EXPECT_THAT(profiled,
              testing::IsSupersetOf({"read:pairs.source", "read:valid.pairs.target", "dedup:pairs", "checkpoint"}));
  EXPECT_THAT(profiled, testing::Contains(profile["bottleneck"]));

  for (const std::string flags : {"", " --profile runs/job/profile.json"}) {
    const Outcome drawn =
        shell(std::string("$FLOWTRAIN graph --dot").append(sets).append(flags).append(" | dot -Tjson"));
    ASSERT_EQ(drawn.status, 0) << drawn.err;
    const Json drawing = Json::parse(drawn.out);
    Words names;
    for (const Json& node : drawing["objects"]) names.push_back(node["name"]);
    EXPECT_EQ(sorted(names), sorted(profiled));
    EXPECT_EQ(static_cast<bool>(mentions(drawn.out, {"% busy"})), !flags.empty());
  }
  EXPECT_EQ(lines_of(shell("$FLOWTRAIN graph" + sets).out).size(), profiled.size());
  EXPECT_TRUE(fails_with(run({"graph", "--profile", "job.toml"}), 2, {"job.toml is not a profile"}));
}

TEST_F(Commands, GraphReadsNoCorpusAndWritesNothing) {
  write_translation_job(*this);
  write("train.src", "\x1f\x8b broken");
  EXPECT_TRUE(mentions(succeed({"graph"}).out, {"-> shuffle:pairs"}));
  EXPECT_FALSE(exists("runs"));
}

TEST_F(Commands, FeedNeedsNoModelKeepsNoStateAndStopsAtUntil) {
  const Words lines = lines_of(read(write("text", random_lines(100, 1))));
  write("job.toml", "[data.d]\nfiles = 'text'\n");
  const auto feed = [&](const std::string& until) {
    return lines_of(succeed({"feed", "--set", "train.until=" + until}).out);
  };
  const Words epoch = lines_of(succeed({"feed", "--report", "fed.json"}).out);
  EXPECT_NE(epoch, lines);
  EXPECT_EQ(sorted(epoch), sorted(lines));
  EXPECT_EQ(json("fed.json")["status"], "finished");
  EXPECT_EQ(json("fed.json")["data"], Json::parse(R"({"d": {"read": 100, "kept": 100, "dropped": {}}})"));

  const Words two = feed("2 epochs");
  ASSERT_EQ(two.size(), 200);
  EXPECT_EQ(Words(two.begin(), two.begin() + 100), epoch);
  EXPECT_NE(Words(two.begin() + 100, two.end()), epoch);
  EXPECT_EQ(feed("130 records"), Words(two.begin(), two.begin() + 130));
  EXPECT_EQ(feed("1.07 epochs"), Words(two.begin(), two.begin() + 107));
  EXPECT_EQ(feed("5 steps"), epoch);
  EXPECT_GE(feed("0.001 s").size(), 100);
  EXPECT_FALSE(exists("runs"));
}

TEST_F(Commands, FeedEndsQuietlyWhenItsReaderDoes) {
  write_translation_job(*this);
  const Outcome outcome = shell("$FLOWTRAIN feed --set 'train.until=1e9 epochs' | head -n 1");
  EXPECT_EQ(outcome.status, 141);
  EXPECT_EQ(lines_of(outcome.out).size(), 1);
  EXPECT_FALSE(mentions(outcome.err, {"error"}));
}

TEST_F(Commands, InitWritesCorrectDatesAndAHeldOutSetThatSharesNoLine) {
  succeed({"init", "sample"});
  const auto lines = [&](const std::string& name) {
    return lines_of(shell("gzip -dc sample/data/" + name + ".gz").out);
  };
  for (const std::string side : {".words", ".iso"}) {
    const Words training = lines("train" + side);
    std::set<std::string> seen(training.begin(), training.end());
    for (const std::string& line : lines("valid" + side)) seen.insert(line);
    EXPECT_EQ(seen.size(), 20500);
  }
  EXPECT_THAT(lines_of(succeed({"feed", "sample/job.toml"}).out),
              testing::IsSupersetOf({"the twenty-ninth of March, twenty sixty-seven\t2067-03-29",
                                     "Saturday, the eleventh of January, twenty twenty-five\t2025-01-11"}));
}

TEST_F(Commands, TheSampleCrawlLosesEachKindOfFaultAndKeepsItsProse) {
  succeed({"init", "--for", "cleaning"});
  succeed({"run"});
  const Json account = report()["data"]["web"];
  for (const char* reason : {"gopher_repetition", "gopher_quality", "c4", "duplicate", "near_duplicate"})
    EXPECT_GE(account["dropped"][reason], 50) << reason;
  EXPECT_GE(account["kept"], 1200);
  EXPECT_EQ(shell("gzip -dc clean.jsonl.gz | grep -c -e Home -e Buy -e function").out, "0\n");
}

TEST_F(Commands, TheChatSampleNamesTheOneThingThatItLacks) {
  EXPECT_TRUE(mentions(succeed({"init", "--for", "chat"}).out, {"model.from", "hf download"}));
  EXPECT_TRUE(fails_with(run({"run"}, {{"HF_HUB_CACHE", path("empty")}}), 2, {"model.from", "hf download"}));
}

TEST_F(Commands, InitOverwritesNothing) {
  write("job.toml", "mine");
  EXPECT_TRUE(fails_with(run({"init"}), 2, {"job.toml exists"}));
  EXPECT_EQ(read("job.toml"), "mine");
  EXPECT_FALSE(exists("data"));
}

TEST_F(Commands, TheSampleTrainsToItsPromisedAccuracy) {
  succeed({"init"});
  succeed({"run", "--set", "resources.threads=1"});
  EXPECT_GE(report()["valid"]["dates"]["accuracy"], 0.95);
}

TEST_F(Commands, TheExampleJobsRunOnTheFilesThatTheyName) {
  std::filesystem::copy(source_path("configs"), path(""), std::filesystem::copy_options::recursive);
  for (const char* name : {"train.1.src.gz", "train.1.tgt.gz", "dev.src", "dev.tgt", "train/a.txt", "valid.txt"}) {
    write(std::string("data/") + name, random_lines(50, std::string_view(name).size()));
  }
  write("data/crawl.tsv.gz", "one two\tuno dos\n");
  for (const std::string name : {"translation", "language-model", "curriculum"}) {
    succeed(with_settings({"run", name + ".toml"}, {"model.layers=1", "model.dim=24", "model.ffn=24",
                                                    "train.until=2 steps", "batch.micro_tokens=1024"}));
    EXPECT_EQ(report("runs/" + name)["steps"], 2);
  }
  succeed(with_settings(
      {"run", "pretraining.toml"},
      {"data.fineweb.files=data/train", "valid.fineweb.files=data/valid.txt", "vocab={kind='bpe', size=280}",
       "model.layers=1", "model.dim=24", "train.until=2 steps", "batch.micro_tokens=1024"}));
  succeed(with_settings({"run", "lstm.toml"}, {"model.dim=24", "train.until=2 steps"}));
  succeed(with_settings({"run", "elmo.toml"}, {"model.dim=24", "model.projection_dim=8", "model.filters=[[2, 4]]",
                                               "model.negatives=9", "batch.sequences=2", "train.until=2 steps"}));
  succeed(with_settings({"run", "fine-tune.toml"}, {"model.from=runs/language-model", "train.until=2 steps"}));
  std::string chats;
  for (int number = 0; number < 202; ++number)
    chats += R"({"messages": [{"role": "user", "content": "ash"}, {"role": "assistant", "content": ")" +
             std::to_string(number) + "\"}]}\n";
  write("data/chats.jsonl", chats);
  succeed(with_settings({"run", "chat.toml"},
                        {"model.from=runs/language-model", "train.until=2 steps", "batch.micro_tokens=1024"}));
}

}  // namespace
}  // namespace flowtrain::test
