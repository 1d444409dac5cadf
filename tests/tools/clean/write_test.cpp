// Jobs whose sink is a corpus.

#include <csignal>
#include <thread>

#include "gpu/random.h"
#include "tests/support/corpora.h"
#include "tests/tools/clean/cleaning_job.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

class Writing : public CleaningJob {
 protected:
  std::string fed(const std::string& files, const std::string& fields = "") const {
    write("read.toml", "[data.d]\nshuffle = 'none'\nfiles = '" + files + "'\n" + fields);
    return succeed({"feed", "read.toml"}).out;
  }

  /// The names and the bytes of a folder's files, or the bytes of a file.
  std::map<std::string, std::string> contents(const std::string& name) const {
    if (!std::filesystem::is_directory(path(name))) return {{"", read(name)}};
    std::map<std::string, std::string> files;
    for (const std::string& file : list(name)) files[file] = read(std::filesystem::path(name) / file);
    return files;
  }

  /// Kills the job again and again until it ends, and compares what it wrote with an unbroken job's.
  void survive_kills(const std::string& suffix, Words settings) const {
    std::string text;
    for (uint64_t number = 0; number < 40000; ++number)
      text += word_run(number % 30000 * 7, 20) + "\t" + word_run(number % 30000, number % 9 == 0 ? 3 : 20) + "\n";
    write("d.tsv", text);
    write("e.tsv", text.substr(0, text.find('\n', text.size() / 3)) + " more\n");
    settings.insert(settings.end(), {"data.e.files=e.tsv", "data.d.dedup=true", "data.d.clean=[{ kind = 'ratio' }]",
                                     "checkpoint.every=1 records"});
    const auto command = [&](const std::string& folder) {
      return with_settings(with_settings({"run"}, settings),
                           {"output=" + folder, "write.path=" + folder + "/kept" + suffix,
                            "write.dropped=" + folder + "/dropped" + suffix});
    };
    succeed(command("unbroken"));
    const auto state = [&] {
      return exists("broken/checkpoints/write.json") ? read("broken/checkpoints/write.json") : "";
    };
    const Random random(1, "kills");
    int kills = 0;
    for (;; ++kills) {
      const std::string before = state();
      Process process =
          start(with_settings(command("broken"), {kills % 2 == 0 ? "resources.threads=1" : "resources.threads=3"}));
      // Two kills in three wait for a save.
      if (kills % 3 != 0) error_of([&] { process.await([&] { return state() != before; }); });
      std::this_thread::sleep_for(std::chrono::microseconds(random.below(kills, kills % 3 == 0 ? 60000 : 3000)));
      if (exists("broken/report.json")) break;
      process.signal(SIGKILL);
      const Outcome outcome = process.wait();
      ASSERT_THAT(outcome.status, testing::AnyOf(0, -SIGKILL)) << outcome.err;
      if (std::filesystem::is_regular_file(path("broken/kept" + suffix))) {
        ASSERT_TRUE(read("broken/kept" + suffix) == read("unbroken/kept" + suffix));
      }
    }
    succeed(command("broken"));
    EXPECT_GE(kills, 2);
    for (const char* name : {"/kept", "/dropped"})
      EXPECT_TRUE(contents("broken" + (name + suffix)) == contents("unbroken" + (name + suffix))) << name;
    EXPECT_EQ(report("broken")["data"], report("unbroken")["data"]);
  }
};

TEST_F(Writing, EveryFormatAndCompressionReadsBackInTheFilesOrder) {
  const std::string pairs = "b \"é\"\t\\x\na\t你\n" + repeated(word_run(0, 50) + "\tz\n", 5000);
  write("d.tsv", pairs);
  for (const std::string suffix : {"tsv", "tsv.gz", "tsv.xz", "tsv.bz2", "tsv.lz4", "jsonl.zst", "parquet"}) {
    finish({"write.path=out." + suffix});
    EXPECT_TRUE(fed("out." + suffix, suffix.starts_with("tsv") ? "" : "fields = ['source', 'target']") == pairs)
        << suffix;
  }
  EXPECT_TRUE(shell("gzip -dc out.tsv.gz").out == pairs);
  EXPECT_EQ(report()["files"][0]["records"], 5002);
  EXPECT_TRUE(mentions(read("runs/job/profile.json"), {"\"format\"", "\"compress\"", "\"write\""}));
}

TEST_F(Writing, OtherKeysRideAlongAndOnlyLinesOfTextAreFlattened) {
  const Json row{{"body", "a\nb\tc"}, {"id", 7}, {"meta", {{"tags", {"x", nullptr}}}}, {"text", "another"}};
  write("d.jsonl", row.dump() + "\n");
  const Words input{"data.d.files=d.jsonl", "data.d.fields=['body']"};
  finish(input);
  const Json all{{"text", row["body"]}, {"id", 7}, {"meta", row["meta"]}, {"original_text", "another"}};
  EXPECT_THAT(rows(), ElementsAre(all));
  finish({input[0], input[1], "write.path=out.parquet"});
  finish({"data.d.files=out.parquet", "write.path=back.jsonl"});
  EXPECT_THAT(rows("back.jsonl"), ElementsAre(all));

  const Outcome flat = finish({input[0], input[1], "write.path=out.tsv", "write.fields=['id', 'body', 'url']"});
  EXPECT_EQ(read("out.tsv"), "7\ta b c\t\n");
  EXPECT_TRUE(mentions(flat.err, {"a line break or a tab became a space", "no record has \"url\""}));

  write("d.csv", "id,text,score\n1,\"a, b\",0.5\n2,c,0.1\n");
  finish({"data.d.files=d.csv", "data.d.fields=['text']",
          "data.d.clean=[{ kind = 'threshold', field = 'score', min = 0.2 }]", "write.path=table.jsonl"});
  EXPECT_THAT(rows("table.jsonl"), ElementsAre(Json{{"text", "a, b"}, {"id", "1"}, {"score", "0.5"}}));
}

TEST_F(Writing, RidersHoldNoUncleanedCopyAndNoKeyTwice) {
  write("d.jsonl", R"({"t":{"en":"a  b","de":"c","fr":"d"},"p":{"x":"e"},"source":"web","original_source":"wiki"})"
                   "\n");
  const Words settings{"data.d.files=d.jsonl", "data.d.fields=['t.en', '{t.de}{p.x}']",
                       "data.d.clean=[{ kind = 'whitespace' }]"};
  finish(settings);
  EXPECT_EQ(read("out.jsonl"),
            R"({"source":"a b","target":"ce","t":{"fr":"d"},"original_original_source":"web","original_source":"wiki"})"
            "\n");
  write("d.jsonl", R"({"en":"a","de":"b","source":"web"})"
                   "\n");
  finish({settings[0], "data.d.fields=['en', 'de']", "write.fields=['source', 'original_source']"});
  EXPECT_THAT(rows(), ElementsAre(Json{{"source", "a"}, {"original_source", "web"}}));
  write("d.tsv", "a\tb\t0.5\n");
  finish({});
  EXPECT_THAT(rows(), ElementsAre(Json{{"source", "a"}, {"target", "b"}, {"3", "0.5"}}));
}

TEST_F(Writing, EveryLineThatItWritesIsJson) {
  write("d.jsonl", text_of_lines({R"({"text":"a","f":[NaN,-Infinity,"NaN"],"n":123456789012345678901234,"s":"\ud800"})",
                                  R"({"text":"b","n":007})", R"({"text":"c","n":tru})", "{\"text\":\"d\",\"s\":\"\t\"}",
                                  R"({"text":"e","s":"\x"})"}));
  finish({"data.d.files=d.jsonl"});
  EXPECT_EQ(read("out.jsonl"), R"({"text":"a","f":[null,null,"NaN"],"n":123456789012345678901234,"s":"\ud800"})"
                               "\n");
  EXPECT_EQ(report()["data"]["d"]["dropped"], (Json{{"bad_json", 4}}));
  finish({"data.d.files=d.jsonl", "write.fields=['text']"});
  EXPECT_EQ(rows().size(), 5);
}

TEST_F(Writing, AChatKeepsTheTurnsAfterItsLastReply) {
  const std::string line =
      R"({"messages":[{"role":"user","content":"a"},{"role":"assistant","content":"b"},{"role":"user","content":"c"}]})"
      "\n";
  write("d.jsonl", line);
  finish({"data.d.files=d.jsonl", "data.d.fields=['messages']"});
  EXPECT_EQ(read("out.jsonl"), line);
}

TEST_F(Writing, ParquetShardsOfUnlikeColumnsGetAWarning) {
  write("d.jsonl", repeated("{\"text\":\"a\"}\n", 200) + "{\"text\":\"a\",\"id\":1}\n");
  const Outcome outcome = finish({"data.d.files=d.jsonl", "write.path=out.parquet", "write.shard_size=1 KiB"});
  EXPECT_TRUE(mentions(outcome.err, {"00002.parquet has other columns"}));
}

TEST_F(Writing, NewStandardInputIsNotTakenForFinishedWork) {
  const std::string command = R"(echo '{"text":"a"}' | $FLOWTRAIN run --set data.d.files=-)";
  EXPECT_TRUE(fails_with(shell(command), 0, {"begins like JSON"}));
  EXPECT_TRUE(fails_with(shell(command), 2, {"can be read only once", "--restart"}));
}

TEST_F(Writing, ShardsHoldAtMostTheirSizeAndAShuffleIsThatOfFeed) {
  write("d.txt", random_lines(2000, 1));
  finish({"data.d.files=d.txt", "data.d.shuffle=global", "write.path=out.txt", "write.shard_size=8 KiB"});
  std::string all;
  for (const auto& [name, text] : contents("out.txt")) {
    EXPECT_LE(text.size(), 8192) << name;
    all += text;
  }
  EXPECT_EQ(list("out.txt")[1], "00001.txt");
  EXPECT_EQ(all, succeed({"feed", "--unset", "write", "--set", "data.d.files=d.txt"}).out);
}

TEST_F(Writing, ItNeverReplacesItsInputOrAFileThatItDidNotMake) {
  write("d.tsv", "a\tb\n");
  EXPECT_TRUE(fails_with(attempt({"write.path=d.tsv"}), 2, {"part of the input of data.d"}));
  EXPECT_TRUE(fails_with(attempt({"data.d.files=*.tsv", "write.path=new.tsv"}), 2, {"would become"}));
  std::filesystem::create_symlink("d.tsv", path("link.tsv"));
  EXPECT_TRUE(fails_with(attempt({"write.path=link.tsv"}), 2, {"link.tsv exists"}));
  write("shards.tsv/notes.txt", "mine");
  EXPECT_TRUE(fails_with(attempt({"write.path=shards.tsv", "write.shard_size=1 MiB"}), 2, {"notes.txt exists"}));

  finish({});
  EXPECT_TRUE(mentions(succeed({"run"}).out, {"already finished"}));
  EXPECT_TRUE(fails_with(run({"run", "--set", "data.d.dedup=true"}), 2, {"data.d.dedup was false"}));
  write("out.jsonl", "edited by hand\n");
  EXPECT_TRUE(fails_with(run({"run"}), 2, {"has changed since this job wrote it"}));
  EXPECT_TRUE(fails_with(attempt({}), 2, {"out.jsonl exists"}));
  EXPECT_EQ(read("out.jsonl") + read("d.tsv"), "edited by hand\na\tb\n");
}

TEST_F(Writing, AFailureLeavesNoFileUnderTheFinalName) {
  write("d.tsv", repeated(word_run(0, 50) + "\tz\n", 20000) + "\xff\tz\n");
  EXPECT_TRUE(fails_with(attempt({"data.d.on_bad_record=fail"}), 1, {"d.tsv:20001"}));
  EXPECT_FALSE(exists("out.jsonl"));
  EXPECT_EQ(report()["status"], "failed");
}

TEST_F(Writing, AResumeRefusesADraftThatHasChanged) {
  write("d.tsv", "a\tb\n");
  const Words command =
      with_settings({"run"}, {"checkpoint.every=1 records", "data.e.files=d.tsv",
                              "data.e.clean=[{ kind = 'command', command = ['sh', '-c', 'cat; sleep 600'] }]"});
  {
    const Process process = start(command);
    process.await([&] {
      return exists("runs/job/checkpoints/write.json") &&
             json("runs/job/checkpoints/write.json")["targets"][0]["bytes"] > 0;
    });
  }
  std::string draft = read(".out.jsonl.partial");
  draft[11] = 'x';
  write(".out.jsonl.partial", draft);
  EXPECT_TRUE(fails_with(run(command), 2, {".out.jsonl.partial is gone or has changed"}));
}

TEST_F(Writing, AFileThatAppearsMeanwhileCostsNoWork) {
  write("d.tsv", "a\tb\n");
  const Words command{
      "run", "--set",
      "data.d.clean=[{ kind = 'command', command = ['sh', '-c', 'ls mine >&2 || echo mine >out.jsonl; cat'] }]"};
  for (int start = 0; start < 2; ++start) EXPECT_TRUE(fails_with(run(command), 1, {"out.jsonl has appeared"}));
  std::filesystem::rename(path("out.jsonl"), path("mine"));
  succeed(command);
  EXPECT_THAT(rows(), ElementsAre(Json{{"source", "a"}, {"target", "b"}}));
  EXPECT_EQ(report()["status"], "finished");
}

TEST_F(Writing, KillsDoNotChangeOneCompressedFile) { survive_kills(".jsonl.zst", {}); }
TEST_F(Writing, KillsDoNotChangeShards) { survive_kills(".tsv.gz", {"write.shard_size=1500 KiB"}); }
TEST_F(Writing, KillsDoNotChangeParquet) { survive_kills(".parquet", {"write.shard_size=3 MiB"}); }

TEST_F(Writing, ResumesFromTheStateOfFormatOneInAnotherFolder) {
  std::filesystem::copy(source_path("tests/fixtures/write-1"), path("old"), std::filesystem::copy_options::recursive);
  EXPECT_TRUE(mentions(succeed({"run", "old/job.toml"}).err, {"resuming after"}));
  std::string all;
  for (const auto& shard : contents("old/clean.txt")) all += shard.second;
  EXPECT_EQ(all, read("old/expected.txt"));
}

}  // namespace
}  // namespace flowtrain::test
