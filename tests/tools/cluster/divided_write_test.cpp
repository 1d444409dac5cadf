// Ranks that divide a [write], and a plan on ranks.

#include <csignal>

#include "gpu/random.h"
#include "tests/support/corpora.h"
#include "tests/support/ranks.h"

namespace flowtrain::test {
namespace {

class DividedWrite : public testing::Test, public Sandbox {
 protected:
  /// Each file has lines of its own, copies of an earlier file's, and near copies of those.
  DividedWrite() {
    for (int file = 0; file < 6; ++file) {
      std::string text =
          documents(file, "") + documents(file / 2, "") + documents(std::max(file - 1, 0), " and one more") + "\n";
      write((file < 4 ? "web/" : "news/") + std::to_string(file) + ".txt", text);
    }
    write("job.toml", R"(data.web = { files = "web/*.txt", dedup = true, near_dedup = true }
data.news = { files = "news/*.txt", dedup = "all", near_dedup = true }
write.path = "clean.txt"
)");
  }

  /// Its words are letters, since near_dedup takes all numbers for the same.
  static std::string documents(int seed, const std::string& ending) {
    const Random random(seed, "documents");
    std::string text;
    for (uint64_t line = 0, draw = 0; line < 60; ++line) {
      for (int place = 1; place <= 240; ++place)
        text += place % 6 == 0 ? ' ' : static_cast<char>('a' + random.below(draw++, 26));
      text += "end" + ending + "\n";
    }
    return text;
  }

  static Words named(const std::string& name, const Words& settings = {}) {
    return with_settings(with_settings({"run"}, {"output=runs/" + name, "write.path=" + name + ".txt"}), settings);
  }

  static Words with_drops(const std::string& name, Words settings = {}) {
    settings.push_back("write.dropped=" + name + ".jsonl");
    return named(name, settings);
  }

  std::string shards_of(const std::string& folder) const { return shell("cat " + folder + "/*").out; }

  /// A cleaner that makes gate-N on rank N, and holds its records back while hold-N exists.
  const std::string gate =
      R"(clean=[{kind='command', command=['sh', '-c', 'touch gate-$OMPI_COMM_WORLD_RANK; while [ -e hold-$OMPI_COMM_WORLD_RANK ]; do sleep 0.05; done; cat']}])";
};

TEST_F(DividedWrite, AnyRanksKeepAndDropWhatOneProcessDoes) {
  succeed(with_drops("one"));
  const Json counts = report("runs/one")["data"];
  for (const char* name : {"web", "news"}) {
    EXPECT_GT(counts[name]["dropped"]["duplicate"], 50);
    EXPECT_GT(counts[name]["dropped"]["near_duplicate"], 50);
  }
  for (const size_t ranks : {2, 3, 7}) {
    const std::string name = "ranks" + std::to_string(ranks);
    const Outcome outcome =
        succeed_on(*this, ranks, with_drops(name, {ranks == 3 ? "resources.memory=48 MiB" : "seed=1"}));
    EXPECT_EQ(mentions(outcome.err, {"1 of the 7 ranks get no file"}), ranks == 7);
    EXPECT_TRUE(read(name + ".txt") == read("one.txt")) << ranks;
    EXPECT_TRUE(read(name + ".jsonl") == read("one.jsonl")) << ranks;
    EXPECT_EQ(report("runs/" + name)["data"], counts);
    EXPECT_FALSE(exists("runs/" + name + "/checkpoints/ranks"));
  }
  EXPECT_TRUE(mentions(succeed(with_drops("ranks2")).out, {"already finished"}));
  EXPECT_TRUE(mentions(succeed_on(*this, 2, with_drops("one")).out, {"already finished"}));
}

TEST_F(DividedWrite, ShardsAreInOrderOfTheirNamesAndARestartReplacesThem) {
  succeed(with_drops("one"));
  Words command = with_drops("shards", {"write.shard_size=20 KiB"});
  succeed_on(*this, 3, command);
  EXPECT_TRUE(exists("shards.txt/00002-00000.txt"));
  EXPECT_TRUE(shards_of("shards.txt") == read("one.txt"));
  command.emplace_back("--restart");
  succeed_on(*this, 2, command);
  EXPECT_TRUE(shards_of("shards.txt") == read("one.txt"));
  EXPECT_TRUE(shards_of("shards.jsonl") == read("one.jsonl"));
}

TEST_F(DividedWrite, ItSurvivesAKilledRankAndASignalToOne) {
  for (const int signal : {SIGKILL, SIGTERM}) {
    const std::string name = "signal" + std::to_string(signal);
    // The last rank has only `news`, which waits until the first has written all of its part.
    const Words command = named(name, {"data.news." + gate, "data.news.dedup=true", "write.shard_size=8 KiB"});
    write("hold-2", "");
    Process ranks = launch_ranks(*this, 3, command);
    ranks.await([&] { return exists("gate-2") && exists(name + ".txt/00000-00001.txt"); });
    kill(std::stoi(read("pid-1")), signal);
    EXPECT_EQ(ranks.wait().status, 128 + signal);
    std::filesystem::remove(path("hold-2"));
    std::filesystem::remove(path("gate-2"));
    EXPECT_TRUE(fails_with(run(command), 2, {"began on 3 ranks", "this start has 1"}));
    EXPECT_TRUE(mentions(succeed_on(*this, 3, command).err, {"resuming after"}));
    succeed(named(name + "-alone", {"data.news.dedup=true"}));
    EXPECT_TRUE(shards_of(name + ".txt") == read(name + "-alone.txt"));
  }
}

TEST_F(DividedWrite, ARankThatHasWrittenItsPartStillServesTheOthersDedup) {
  succeed(named("one"));
  // A file in the way of the joined corpus fails the job once every rank has written its part.
  const Words command = named("late", {gate});
  write("hold-0", "");
  Process ranks = launch_ranks(*this, 3, command);
  ranks.await([&] { return exists("gate-0"); });
  const std::string state = read("runs/late/checkpoints/write.json");
  write("late.txt", "in the way");
  std::filesystem::remove(path("hold-0"));
  EXPECT_TRUE(fails_with(ranks.wait(), 1, {"has appeared"}));
  // That leaves the folder as a kill would, had it come before the last rank and the join saved anything.
  ASSERT_EQ(shell("rm late.txt .late.txt.partial runs/late/checkpoints/ranks/00002.*").status, 0);
  write("runs/late/checkpoints/write.json", state);
  succeed_on(*this, 3, command);
  EXPECT_TRUE(read("late.txt") == read("one.txt"));
}

TEST_F(DividedWrite, AShuffledDatasetStaysOnOneRankAndKeepsItsOrder) {
  for (const size_t ranks : {1, 3}) {
    const Words command = named("ranks" + std::to_string(ranks), {"data.news.shuffle=global"});
    succeed_on(*this, ranks, command);
  }
  EXPECT_TRUE(read("ranks3.txt") == read("ranks1.txt"));
}

TEST_F(DividedWrite, AFileThatOneNodeLacksEndsTheJobOnceWithItsName) {
  write("rank-1/job.toml", read("job.toml"));
  const Outcome outcome = launch_ranks(*this, 3, {"run"}).wait();
  EXPECT_TRUE(fails_with(outcome, 2, {"error: rank 1 (", "*.txt"}));
  EXPECT_EQ(outcome.err.find("error:"), outcome.err.rfind("error:"));
  EXPECT_FALSE(exists("runs"));
}

TEST_F(DividedWrite, APlanTrainsScoresAndTranslatesOnRanksAsInOneProcess) {
  write_translation_job(*this);
  for (int file = 0; file < 3; ++file) {
    write("in/" + std::to_string(file) + ".src", random_lines(20, file + 1));
    write("in/" + std::to_string(file) + ".tgt", random_lines(20, file + 2));
  }
  const std::string pairs = "data.pairs = { source = 'in/*.src', target = 'in/*.tgt' }\n";
  write(
      "score.toml",
      pairs +
          "score = { from = 'runs/job', keep = 0.5 }\nwrite = { path = 'best.tsv', fields = ['source', 'target'] }\n");
  write("translate.toml", pairs + "translate.from = 'runs/job'\nwrite.path = 'out.tsv'\n");
  write("plan.toml", R"(step = [{ name = "train", job = "job.toml" }, { name = "score", job = "score.toml" },
  { name = "count", command = ["sh", "-c", "wc -l < best.tsv >> count"], inputs = ["best.tsv"], outputs = ["count"] },
  { name = "translate", job = "translate.toml" }])");
  EXPECT_TRUE(mentions(succeed_on(*this, 2, {"run", "plan.toml"}).err, {"on 2 ranks", "2 ranks divide the files"}));
  EXPECT_EQ(read("count"), "30\n");
  for (const auto& [job, file] : {std::pair<std::string, std::string>("score", "best.tsv"), {"translate", "out.tsv"}}) {
    succeed(with_settings({"run", job + ".toml"}, {"output=alone-" + job, "write.path=alone-" + file}));
    EXPECT_EQ(read(file), read("alone-" + file));
  }
}

TEST_F(DividedWrite, SrunWithoutPmixIsToldWhatToPass) {
  EXPECT_TRUE(fails_with(run({"run"}, {{"SLURM_STEP_NUM_TASKS", "4"}}), 1, {"--mpi=pmix", "FLOWTRAIN_MPI=0"}));
}

}  // namespace
}  // namespace flowtrain::test
