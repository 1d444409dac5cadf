// `[translate]` and `[score]` jobs, and the commands that they must agree with.

#include <csignal>

#include "tests/support/packing.h"
#include "tests/tools/translation/translating.h"

namespace flowtrain::test {
namespace {

class ModelNodes : public Translating {
 protected:
  ModelNodes() {
    write_pairs("pairs.tsv", 700);
    write("job.toml", "data.d = { files = 'pairs.tsv', fields = [1, 2] }\nwrite.path = 'out.tsv'\n");
  }

  /// Runs the job anew, and returns the columns of each line.
  std::vector<Words> rows(const Words& settings) const {
    succeed(with_settings({"run", "--restart"}, settings));
    std::vector<Words> all;
    for (const std::string& line : lines_of(read("out.tsv"))) all.push_back(split_at(line, "\t"));
    return all;
  }

  const std::string model_ = "marian-attention";
  const std::string translates_ = "translate.from=" + model_;
  const std::string scores_ = "score.from=" + model_;
};

TEST_F(ModelNodes, TranslateAddsTheOutputThatTheCommandGivesOnAnyDevices) {
  const Words wanted = translate(model_, known_lines(700), {"--word-alignment"});
  for (const char* devices : {"resources.devices=['cpu']", "resources.devices=['cpu', 'cpu', 'cpu']"}) {
    Words found;
    for (const Words& row : rows({translates_, "translate.alignment=true", "translate.too_long=cut", devices}))
      found.push_back(row.at(2) + " ||| " + row.at(3));
    EXPECT_EQ(found, wanted);
  }
  EXPECT_FALSE(exists("runs/job/checkpoints/.results"));
  EXPECT_TRUE(mentions(succeed({"graph", "--set", translates_}).out, {"gather", "translate", "format"}));
}

TEST_F(ModelNodes, AnNBestListBecomesRecordsOrTheOneNearestTheTarget) {
  write("pairs.tsv", "red cat dog\tx\n");
  const std::vector<Words> list = rows({translates_, "translate.n_best=3"});
  const Words lines = translate(model_, {"red cat dog"}, {"--n-best", "3"});
  ASSERT_EQ(list.size(), 3);
  for (size_t rank = 0; rank < 3; ++rank) {
    EXPECT_EQ(list[rank][2], split_at(lines.at(rank), " ||| ")[1]);
    EXPECT_NEAR(std::stod(list[rank][3]), std::stod(split_at(lines[rank], " ||| ")[3]), 1e-4);
  }
  write("pairs.tsv", "red cat dog\t" + list[2][2] + "\n");
  EXPECT_EQ(rows({translates_, "translate.pick=chrf", "write.fields=['output', 'source']"}),
            (std::vector<Words>{{list[2][2], "red cat dog"}}));
}

TEST_F(ModelNodes, DrawsFollowTheSeedAlone) {
  const Words draws{translates_, "translate.top_k=5", "translate.temperature=2", "translate.too_long=cut"};
  const auto with = [&](const std::string& setting) {
    Words all = draws;
    all.push_back(setting);
    return rows(all);
  };
  EXPECT_EQ(with("resources.devices=['cpu', 'cpu']"), with("resources.memory=32 MiB"));
  EXPECT_NE(with("seed=2"), with("seed=1"));
  EXPECT_NE(translate(model_, known_lines(30), {"--top-k", "5", "--temperature", "2"}),
            translate(model_, known_lines(30), {"--beam", "1"}));
  EXPECT_EQ(translate(model_, known_lines(30), {"--top-k", "1"}), translate(model_, known_lines(30), {"--beam", "1"}));
}

TEST_F(ModelNodes, ALineThatIsTooLongIsDroppedOrCutAndCounted) {
  std::string longer = "red";
  for (int word = 0; word < 40; ++word) longer += " cat";
  write_lines("pairs.tsv", {"cat\tx", longer + "\tx", "dog\tx"});
  EXPECT_EQ(rows({translates_, "translate.length=20", "write.dropped=dropped.tsv"}).size(), 2);
  EXPECT_EQ(report()["data"]["d"]["dropped"], Json({{"too_long", 1}}));
  EXPECT_THAT(read("dropped.tsv"), testing::StartsWith("too_long\t\td\tred cat"));
  EXPECT_EQ(rows({translates_, "translate.length=20", "translate.too_long=cut"}).size(), 3);
  EXPECT_EQ(report()["cut"], 1);
  EXPECT_EQ(rows({scores_, "score.length=20"}).size(), 2);
  EXPECT_EQ(report()["data"]["d"]["dropped"], Json({{"too_long", 1}}));
}

TEST_F(ModelNodes, AScoreIsTheLogProbabilityForEachTokenAndKeepTakesTheBestShare) {
  write("pairs.tsv", "red cat\tCAT RED\nred cat\tOLD\n");
  succeed({"eval", model_, "--files", "pairs.tsv", "--log-probs", "sums"});
  const std::vector<Words> two = rows({scores_});
  const double tokens = std::stod(lines_of(read("sums"))[1]) / std::stod(two[1][2]);
  EXPECT_GE(tokens, 1.99);
  EXPECT_NEAR(tokens, std::round(tokens), 0.01);
  EXPECT_EQ(rows({scores_, "score.reverse=true", "data.d.fields=[2, 1]"})[1][2], two[1][2]);

  write_pairs("pairs.tsv", 700);
  std::vector<Words> all = rows({scores_});
  std::vector<double> scores;
  scores.reserve(all.size());
  for (const Words& row : all) scores.push_back(std::stod(row[2]));
  std::ranges::sort(scores, std::greater());
  std::erase_if(all, [&](const Words& row) { return std::stod(row[2]) < scores[489]; });
  EXPECT_EQ(rows({scores_, "score.keep=0.7"}), all);
  EXPECT_EQ(report()["data"]["d"]["dropped"]["score"], 700 - all.size());
}

TEST_F(ModelNodes, AnInputsOtherKeysStayBesideTheAddedOnes) {
  write("in.jsonl", R"({"text": "cat", "output": 7, "id": [1]})"
                    "\n");
  succeed(with_settings({"run"}, {translates_, "data.d={files='in.jsonl'}", "write.path=out.jsonl"}));
  EXPECT_EQ(json("out.jsonl"),
            Json({{"text", "cat"}, {"output", translate(model_, {"cat"})[0]}, {"original_output", 7}, {"id", {1}}}));
}

TEST_F(ModelNodes, AKilledJobGoesOnFromItsJournalToTheSameBytes) {
  write_pairs("pairs.tsv", 12000);
  rows({translates_});
  const std::string whole = read("out.tsv");
  const Words again = with_settings({"run"}, {translates_, "output=again", "write.path=again.tsv"});
  const auto journal_bytes = [&] {
    return exists("again/checkpoints/.results") ? read("again/checkpoints/.results").size() : 0;
  };
  std::string journal;
  for (const int signal : {SIGKILL, SIGTERM}) {
    const size_t before = journal_bytes();
    Process process = start(again);
    process.await([&] { return journal_bytes() > before + 100; });
    process.signal(signal);
    EXPECT_EQ(process.wait().status, signal == SIGKILL ? -SIGKILL : 128 + SIGTERM);
    // What was translated before is not translated again, and an entry that a kill tore is cut off.
    const std::string now = read("again/checkpoints/.results");
    EXPECT_TRUE(now.starts_with(journal));
    EXPECT_EQ(now.find(now.substr(0, 24), 1), std::string::npos);
    journal = now.substr(0, 1000);
    write("again/checkpoints/.results", now + "torn");
  }
  succeed(again);
  EXPECT_EQ(read("again.tsv"), whole);
  EXPECT_TRUE(fails_with(run(with_settings(again, {"translate.from=marian-ssru"})), 2, {"translate.from's weights"}));
}

TEST_F(ModelNodes, WhatCannotWorkIsRefusedBeforeAnythingIsWritten) {
  for (const Words& each : std::vector<Words>{
           {translates_, scores_, "either [translate] or [score]"},
           {"translate.from=absent", "seed=1", "does not exist"},
           {"translate.from=" + source_path("tests/references/llama").string(), "seed=1", "language model"},
           {"translate={from='nllb'}", "seed=1", "data.d.source_prefix is missing"},
           {translates_, "translate={from='opus-mt', top_k=2, beam=2}", "Choose one"},
           {translates_, "translate={from='opus-mt', n_best=3, beam=2}", "translate.beam"},
           {scores_, "data.d.fields=[1]", "scores pairs"},
           {"data.d.source_prefix=x", "seed=1", "would not write it"}}) {
    EXPECT_TRUE(fails_with(run(with_settings({"run"}, {each[0], each[1]})), 2, {each[2]}));
    EXPECT_FALSE(exists("out.tsv"));
  }
}

TEST_F(ModelNodes, TranslateReadsFilesAsADatasetDoesAndNeverOverwritesThem) {
  const Words wanted = translate(model_, {"red cat", "", "dog"});
  EXPECT_EQ(wanted.at(1), "");
  write("in/a.jsonl", R"({"q": "red cat"})"
                      "\n"
                      R"({"q": ""})"
                      "\n");
  write("in/b.jsonl.zst", packed("zst", R"({"q": "dog"})"));
  succeed({"translate", model_, "--input", "in", "--set", "data.input.fields=['q']", "--output", "out.gz"});
  EXPECT_EQ(lines_of(shell("zcat out.gz").out), wanted);
  EXPECT_TRUE(
      fails_with(run({"translate", model_, "--input", "input.txt", "--output", "input.txt"}), 2, {"also an input"}));
  EXPECT_TRUE(fails_with(run({"translate", model_, "--output", "out.jsonl"}), 2, {"lines of text"}));
  EXPECT_TRUE(fails_with(run({"translate", model_, "--input", "in", "--set", "data.input.on_bad_record=drop"}), 0,
                         {"read 3 records, kept 0"}));
  EXPECT_TRUE(fails_with(run({"translate", model_, "--n-best", "3", "--beam", "2"}), 2, {"--n-best"}));
}

TEST_F(ModelNodes, EvalWritesLogProbabilitiesForASetThatIsLargerThanItsMemory) {
  write_pairs("pairs.tsv", 250000);
  const Words command = with_settings({"eval", model_, "--files", "pairs.tsv", "--no-decode"},
                                      {"test.given.fields=[1, 2]", "resources.memory=12 MiB"});
  EXPECT_TRUE(fails_with(run(command), 1, {"the held-out data"}));
  Words streams = command;
  streams.insert(streams.end(), {"--log-probs", "sums"});
  succeed(streams);
  const Words all = lines_of(read("sums"));
  ASSERT_EQ(all.size(), 250000);
  write_lines("pairs.tsv", {lines_of(read("pairs.tsv")).back()});
  succeed(streams);
  EXPECT_NEAR(std::stod(read("sums")), std::stod(all.back()), 1e-4);
}

}  // namespace
}  // namespace flowtrain::test
