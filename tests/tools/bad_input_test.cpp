#include <csignal>

#include "nodes/common/io/gzip.h"
#include "tests/support/corpora.h"
#include "tests/support/packing.h"

namespace flowtrain::test {
namespace {

class BadInput : public testing::Test, public Sandbox {
 protected:
  BadInput() { write_translation_job(*this); }

  /// With a vocabulary to learn or a given one, shuffled or streamed, and fed: every way in which the data is read.
  void expect_every_reading_to_fail(const Words& parts) {
    write("words.txt", "oak\n");
    for (const Words& settings :
         {Words{}, {"vocab.file=words.txt"}, {"vocab.file=words.txt", "data.pairs.shuffle=none"}}) {
      EXPECT_TRUE(fails_with(run(with_settings({"run", "--set", "train.until=1 epoch"}, settings)), 1, parts));
      EXPECT_EQ(report()["status"], "failed");
      EXPECT_FALSE(exists("runs/job/checkpoints"));
    }
    EXPECT_TRUE(fails_with(run({"feed", "--report", "fed.json"}), 1, parts));
    EXPECT_EQ(json("fed.json")["status"], "failed");
  }

  void append(const std::string& source, const std::string& target, const std::string& set = "train") {
    write(set + ".src", read(set + ".src") + source + "\n");
    write(set + ".tgt", read(set + ".tgt") + target + "\n");
  }

  static std::string long_line() {
    std::string line = "oak";
    for (int word = 1; word < 70; ++word) line += " oak";
    return line;
  }
};

TEST_F(BadInput, AWrongJobFileIsExit2WithFileLineAndNearestNameBeforeAnyWork) {
  write("job.toml", "sed = 2\n" + read("job.toml"));
  for (const char* command : {"run", "graph", "feed"}) {
    EXPECT_TRUE(fails_with(run({command}), 2, {"error: job.toml:1: sed", "Did you mean seed?"}));
  }
  EXPECT_TRUE(fails_with(run({"run", "other.toml"}), 2, {"no job file other.toml"}));
  EXPECT_FALSE(exists("runs"));
}

TEST_F(BadInput, APathThatMatchesNothingSaysWhatWasLookedForAndWhatIsThere) {
  for (const char* command : {"run", "graph", "feed"}) {
    EXPECT_TRUE(fails_with(
        run({command, "--set", "valid.pairs.source=valid.scr"}), 2,
        {"no file matches " + path("valid.scr").string(), "train.src, train.tgt", "nearest name is valid.src"}));
  }
  EXPECT_TRUE(fails_with(run({"run", "--set", "data.pairs.source=corpus/*.gz"}), 2, {"corpus/*.gz", "holds job.toml"}));
  EXPECT_FALSE(exists("runs"));
}

TEST_F(BadInput, ACutGzipIsNeverTakenForTheEndOfTheData) {
  const std::string whole = gzip(read("train.tgt"));
  write("train.tgt", whole.substr(0, whole.size() - 8));  // All of the text is there.
  expect_every_reading_to_fail({"train.tgt is cut short"});
}

TEST_F(BadInput, ACorruptGzipIsExit1WithItsName) {
  std::string corrupt = gzip(read("train.src"));
  corrupt[corrupt.size() - 6] ^= 1;
  write("train.src", corrupt);
  expect_every_reading_to_fail({"decompress:pairs.source", "train.src is corrupt", "checksum"});
}

TEST_F(BadInput, SidesOfDifferentLengthsAreExit1WithBothNames) {
  write("train.src", read("train.src") + "one more\n");
  expect_every_reading_to_fail({"train.tgt ends after 200 lines", "train.src has more: 201"});
}

TEST_F(BadInput, ADatasetWithNothingLeftIsAnError) {
  write("train.src", "\n\xff\n");
  write("train.tgt", "a\nb\n");
  expect_every_reading_to_fail({"data.pairs: no record is left", "1 bad_utf8, 1 empty"});
  write("train.src", "");
  write("train.tgt", "");
  expect_every_reading_to_fail({"data.pairs: no record is left", "train.src"});
  append(long_line(), "a");
  EXPECT_TRUE(fails_with(run({"run"}), 1, {"no record is left", "too_long", "batch.length"}));
}

TEST_F(BadInput, AFaultInAHeldOutSetShowsBeforeTheFirstStep) {
  write("empty", "\n");
  EXPECT_TRUE(
      fails_with(run({"run", "--set", "test.t={source='empty', target='empty'}"}), 1, {"test.t: no record is left"}));
  EXPECT_EQ(report()["steps"], 0);
}

TEST_F(BadInput, BadRecordsAreDroppedWholeAndCountedByReason) {
  append("caf\xe9", "oak");
  append("oak", "");
  append("oak", long_line());
  append(long_line(), "oak");
  append("new pair", "pair new");
  append("new pair", "pair new");
  const Outcome outcome = succeed(with_settings({"run"}, {"train.until=2 epochs", "data.pairs.dedup=true"}));
  EXPECT_TRUE(mentions(outcome.err, {"train.src:201 (bad_utf8)", "train.tgt:202 (empty)", "too_long"}));
  const Json result = report();
  const int duplicates = result["data"]["pairs"]["dropped"]["duplicate"];
  EXPECT_EQ(result["data"]["pairs"], (Json{{"read", 206},
                                           {"kept", 204 - duplicates},
                                           {"dropped", {{"bad_utf8", 1}, {"empty", 1}, {"duplicate", duplicates}}}}));
  EXPECT_EQ(result["dropped_later"], (Json{{"too_long", 4}}));
  EXPECT_EQ(result["records"], 2 * (202 - duplicates));
}

TEST_F(BadInput, ATabOrCrInsideAFieldIsWrittenAsASpace) {
  write("train.src", "a\tb\rc\r\nd\u2028e\n");
  write("train.tgt", "A\nD\tE");
  EXPECT_EQ(succeed({"feed", "--set", "data.pairs.shuffle=none"}).out, "a b c\tA\nd\u2028e\tD E\n");
}

TEST_F(BadInput, AHeldOutPairPastTheLearnedPositionsIsRefusedBeforeTheFirstStep) {
  append("oak", long_line(), "valid");
  EXPECT_TRUE(
      fails_with(run({"run", "--set", "model.positions=learned"}), 1, {"valid.tgt:21 has 71 tokens", "32 positions"}));
  EXPECT_EQ(report()["steps"], 0);

  // Sinusoidal positions have no end, so the pair is scored: leaving it out would change the loss.
  succeed({"run"});
  const Json with_pair = report()["valid"];
  write_translation_job(*this);
  succeed({"run"});
  EXPECT_NE(report()["valid"], with_pair);
}

TEST_F(BadInput, ALossThatIsNotFiniteNeverReachesACheckpoint) {
  const Words settings{"optimizer.kind=sgd", "optimizer.clip=0", "optimizer.rate=1e30"};
  // The first step's loss is finite, and its update is what ruins the second's.
  EXPECT_TRUE(fails_with(run(with_settings({"run"}, settings)), 1, {"not finite at step 2", "optimizer.rate"}));
  EXPECT_EQ(report()["status"], "failed");
  EXPECT_TRUE(metrics("train").empty());
  EXPECT_EQ(metrics("skipped").size(), 5);

  // Neither a save nor the run's end passes such weights, though no later step or validation would show them.
  for (const char* saving : {"checkpoint.every=1 step", "train.until=1 step"}) {
    const Words command = with_settings({"run", "--restart", "--unset", "valid", "--set", saving}, settings);
    EXPECT_TRUE(fails_with(run(command), 1, {"loss is not finite at step 1", "optimizer.rate"}));
    EXPECT_EQ(report()["status"], "failed");
    EXPECT_FALSE(exists("runs/job/checkpoints"));
  }

  // Where a validation comes before the save, it finds the ruin in time.
  const Words validated = with_settings({"run", "--restart", "--set", "validate.every=1 step"}, settings);
  EXPECT_TRUE(fails_with(run(validated), 1, {"held-out loss on pairs is not finite at step 1"}));
  EXPECT_FALSE(exists("runs/job/checkpoints"));
}

TEST_F(BadInput, ASecondRunOnALiveFolderIsRefused) {
  Process first = start({"run", "--set", "train.until=1e9 steps"});
  first.await_log("step 5  loss");
  EXPECT_TRUE(fails_with(run({"run"}), 1, {"another flowtrain is running"}));
  EXPECT_TRUE(fails_with(run({"run", "--restart"}), 1, {"another flowtrain is running"}));
  EXPECT_FALSE(exists("runs/job/previous-1") || exists("runs/job/report.json"));
  first.signal(SIGINT);
  EXPECT_EQ(first.wait().status, 128 + SIGINT);
}

TEST_F(BadInput, AWriteThatFailsIsNotASuccess) {
  EXPECT_TRUE(fails_with(shell("$FLOWTRAIN feed >/dev/full"), 1, {"standard output", "No space left"}));
  EXPECT_TRUE(fails_with(shell("ulimit -f 16; $FLOWTRAIN run"), 1, {"cannot write", "model.safetensors"}));
  EXPECT_EQ(report()["status"], "failed");
}

/// A job that only feeds its files, in their order.
class Downloads : public testing::Test, public Sandbox {
 protected:
  Outcome feed(const std::string& keys, const Words& settings = {}) {
    write_job(keys);
    return run(with_settings({"feed", "--report", "fed.json"}, settings));
  }
  void write_job(const std::string& keys) { write("job.toml", "[data.d]\nshuffle = 'none'\n" + keys + "\n"); }
};

TEST_F(Downloads, HiddenFilesAndEmptyShardsAreNoticed) {
  write("c/.DS_Store", "x");
  write("c/a.txt", "");
  write("c/b.zip", zip({{"b", "text\n"}, {"__MACOSX/._b", "x"}}));
  for (const char* files : {"files = 'c'", "files = 'c/*'"}) {
    const Outcome outcome = feed(files);
    EXPECT_EQ(outcome.out, "text\n");
    EXPECT_TRUE(fails_with(outcome, 0, {"skipped 1 file (hidden", "c/.DS_Store", "__MACOSX/._b in", "a.txt is empty"}));
  }
}

TEST_F(Downloads, AMembersNameChoosesTheFormat) {
  write("c.zip", zip({{"README", "about\n"}, {"a.jsonl.gz", gzip(R"({"text": "a\nb", "t": {"fr": "c"}})")}}));
  EXPECT_EQ(feed("files = 'c.zip/a*'").out, "a b\n");
  EXPECT_EQ(feed("files = 'c.zip/a*'\nfields = ['t.fr', 'text']").out, "c\ta b\n");
  EXPECT_TRUE(fails_with(feed("files = 'c.zip'"), 2, {"README is text but", "a.jsonl.gz is jsonl"}));
  EXPECT_TRUE(fails_with(feed("files = 'c.zip/a*'\nfields = ['txt']\non_bad_record = 'fail'"), 1,
                         {"c.zip/a.jsonl.gz:1", "missing_field"}));
}

TEST_F(Downloads, AMistakeInsideAnArchiveIsExit2HoweverLateItShows) {
  for (const size_t filler : {0, 20 << 20}) {
    write("c.tgz", gzip(tar({{"a.txt", std::string(filler, '\n')}, {"b.tsv", "x\ty\n"}})));
    EXPECT_TRUE(fails_with(feed("files = 'c.tgz/*.en'"), 2, {"no file matches", "c.tgz holds a.txt, b.tsv"}));
    EXPECT_EQ(feed("files = 'c.tgz/*.tsv'\nfields = [2]").out, "y\n");
  }
  EXPECT_TRUE(fails_with(feed("files = 'c.tgz/b*'"), 2, {"b.tsv is tsv", "set `format`"}));
}

TEST_F(Downloads, ABudgetBelowAWindowIsRefusedAtTheStartWithTheFigure) {
  write("long.zst", zstd_with_window("text\n", 30));
  EXPECT_EQ(feed("files = 'long.zst'").out, "text\n");
  write("c.tar", tar({{"long.zst", read("long.zst")}}));
  for (const char* files : {"files = 'long.zst'", "files = 'c.tar'"}) {
    EXPECT_TRUE(fails_with(feed(files, {"resources.memory=256 MiB"}), 2, {"1 GiB for decompressing"}));
  }
}

TEST_F(Downloads, StandardInputAndSubstitutedProcessesAreRead) {
  write("c.zip", zip({{"b", "2\n"}, {"a", "1\n"}}));
  write("c.tgz", gzip(tar({{"b", "two\n"}, {"a", "one\n"}})));
  write_job("files = '-'");
  EXPECT_EQ(shell("cat c.zip | $FLOWTRAIN feed").out, "1\n2\n");
  EXPECT_EQ(shell("$FLOWTRAIN feed --set data.d.files=/dev/stdin/b <c.tgz").out, "two\n");
  EXPECT_TRUE(fails_with(shell("head -c 40 c.tgz | $FLOWTRAIN feed"), 1, {"standard input is cut short"}));
  write_job("source = '-'\ntarget = '/dev/stdin'");
  EXPECT_EQ(shell("$FLOWTRAIN feed --set data.d.target=<(cat c.tgz) <c.zip").out, "1\tone\n2\ttwo\n");
  EXPECT_TRUE(fails_with(shell("$FLOWTRAIN feed --set data.d.target=<(yes) <c.zip"), 1, {"after 2 lines", "has more"}));
  EXPECT_TRUE(fails_with(shell("echo | $FLOWTRAIN feed"), 2, {"standard input is named twice"}));
}

TEST_F(Downloads, CorporaFromTheWildAreReadAsTheyCame) {
  const std::string wild = source_path("../shared/data/wild");
  if (!std::filesystem::exists(wild)) GTEST_SKIP() << wild << " is absent";
  const auto count = [&](const std::string& keys) {
    const Outcome outcome = feed(keys);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(json("fed.json")["data"]["d"]["read"], lines_of(outcome.out).size());
    return lines_of(outcome.out).size();
  };
  EXPECT_EQ(count("source = '" + wild + "/opus-en-fr.zip/*.en'\ntarget = '" + wild + "/opus-en-fr.zip/*.fr'"), 98);
  EXPECT_EQ(count("files = '" + wild + "/hplt-en.jsonl.zst'"), 70);
  EXPECT_EQ(count("files = '" + wild + "/ptb-from-a-mac.zip'"), 42068 + 3370 + 3761);
}

}  // namespace
}  // namespace flowtrain::test
