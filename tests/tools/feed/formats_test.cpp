// Each format of text through the commands, with the warnings about files that are read in a doubtful way.

#include "nodes/common/io/gzip.h"
#include "tests/support/corpora.h"
#include "tests/support/packing.h"

namespace flowtrain::test {
namespace {

class TextFormats : public testing::Test, public Sandbox {
 protected:
  /// Writes NAME.src and NAME.tgt again in each format.
  void save_in_each_format(const std::string& name) const {
    const Words sources = lines_of(read(name + ".src"));
    const Words targets = lines_of(read(name + ".tgt"));
    std::map<std::string, std::string> files{{"csv", "source,target\r\n"}, {"tmx", "<tmx><body>\n"}};
    for (size_t row = 0; row < sources.size(); ++row) {
      const auto add = [&](const std::string& suffix, const Words& parts) {
        for (const std::string& part : parts) files[suffix] += part;
      };
      add("csv", {"\"", sources[row], "\",", targets[row], "\r\n"});
      add("json", {row == 0 ? "[" : ",", "{\n\"en\": \"", sources[row], "\",\n\"de\": \"", targets[row], "\"}"});
      add("tmx", {"<tu><tuv xml:lang='en'><seg>", sources[row], "</seg></tuv><tuv xml:lang='de'><seg>", targets[row],
                  "</seg></tuv></tu>\n"});
      add("en.sgm", {"<seg>", sources[row], "</seg>\n"});
      add("de.sgm", {"<seg>", targets[row], "</seg>\n"});
    }
    files["json"] += "]";
    files["tmx"] += "</body></tmx>\n";
    for (const auto& [suffix, content] : files) write(std::string(name).append(".").append(suffix), content);
  }

  std::string log_of_feeding(const std::string& name, const std::string& content, const std::string& keys = "") const {
    write(name, content);
    write("feed.toml", "[data.d]\nfiles = '" + name + "'\n" + keys);
    return succeed({"feed", "feed.toml"}).err;
  }
};

TEST_F(TextFormats, EachTrainsAndScoresAsThePlainSidesDo) {
  write_translation_job(*this);
  save_in_each_format("train");
  save_in_each_format("valid");
  write("all.zip", zip({{"train.tmx.gz", gzip(read("train.tmx"))}, {"valid.tmx", read("valid.tmx")}}));
  succeed({"run", "--set", until(4)});
  const std::string scores = succeed({"eval", "runs/job", "--source", "valid.src", "--target", "valid.tgt"}).out;
  for (const auto& [train, valid] :
       Members{{"files='train.csv'", "files='valid.csv'"},
               {"files='train.json', fields=['en', 'de']", "files='valid.json', fields=['en', 'de']"},
               {"files='all.zip/train*'", "files='all.zip/valid*'"},
               {"source='train.en.sgm', target='train.de.sgm'", "source='valid.src', target='valid.de.sgm'"}}) {
    const Words settings{"data={pairs={" + train + "}}", "valid={pairs={" + valid + "}}", "output=other", until(4)};
    succeed(with_settings({"run", "--restart"}, settings));
    EXPECT_EQ(report("other")["data_digest"], report()["data_digest"]) << train;
    EXPECT_EQ(succeed({"eval", "other"}).out, succeed({"eval", "runs/job"}).out) << valid;
    EXPECT_TRUE(mentions(succeed(with_settings({"check"}, settings)).out, {"200"})) << train;
  }
  for (const char* file : {"valid.csv", "valid.tmx"})
    EXPECT_EQ(succeed({"eval", "runs/job", "--files", file}).out, scores);
  EXPECT_EQ(succeed({"eval", "runs/job", "--source", "valid.en.sgm", "--target", "valid.de.sgm"}).out, scores);
}

TEST_F(TextFormats, EachMayComeAsAStream) {
  write("a.src", "one\ntwo\n");
  write("a.tgt", "eins\nzwei\n");
  save_in_each_format("a");
  write("job.toml", "[data.d]\nfiles = '-'\nshuffle = 'none'\n");
  for (const auto& [file, settings] :
       Members{{"a.csv", "csv"}, {"a.tmx", "tmx"}, {"a.json", "json --set 'data.d.fields=[\"en\", \"de\"]'"}}) {
    const std::string line = std::string("gzip -c ").append(file).append(" | $FLOWTRAIN feed --set data.d.format=");
    EXPECT_EQ(shell(line + settings).out, "one\teins\ntwo\tzwei\n") << file;
  }
  EXPECT_EQ(shell("cat a.en.sgm | $FLOWTRAIN feed --set data.d.format=sgml").out, "one\ntwo\n");
}

TEST_F(TextFormats, DamageIsExitOneAndAWrongColumnIsExitTwo) {
  write("job.toml", "[data.d]\nfields = ['en']\n");
  for (const auto& [name, content] : Members{{"a.csv", "en\n\"a"}, {"a.json", "[\n{\"en\":"}, {"a.tmx", "<tmx>\n<tu>"}})
    EXPECT_TRUE(fails_with(run({"feed", "--set", "data.d.files=" + write(name, content).string()}), 1, {name + ":2:"}));
  write("a.csv", "english,\x1b[2Jde\na,b\n");
  const Outcome outcome = run({"feed", "--set", "data.d.files=a.csv"});
  EXPECT_TRUE(fails_with(outcome, 2, {R"(no column "en")", R"("english")"}));
  EXPECT_EQ(outcome.err.find('\x1b'), std::string::npos);
}

TEST_F(TextFormats, ADoubtfulFirstRowOrQuotingGetsAWarningThatNamesTheKey) {
  const std::string pair = "A cat sat.\tEine Katze saß.\n";
  const std::string quoted = "\"Say \"\"hi\"\".\"\tSag hallo.\n";
  for (const char* header : {"en\tde\n", "source_text\tTarget\r\n", "\teng_Latn\tdeu_Latn\n"})
    EXPECT_TRUE(mentions(log_of_feeding("a.tsv", header + pair), {"warning", "a.tsv", "data.d.header = true"}));
  EXPECT_TRUE(mentions(log_of_feeding("a.csv", "en,de\na,b\n", "header = false"), {"data.d.header = true"}));
  EXPECT_TRUE(mentions(log_of_feeding("a.csv", pair + pair + "a\tb\n"), {"warning", "data.d.header = false"}));
  EXPECT_TRUE(mentions(log_of_feeding("a.tsv", pair + quoted), {"warning", "data.d.quoted = true"}));
  EXPECT_TRUE(mentions(log_of_feeding("a.tsv", "en\tde\n" + quoted, "header = true"), {"data.d.quoted = true"}));
  EXPECT_TRUE(mentions(log_of_feeding("a.tsv", pair + "\"two\nlines\"\tb\n"), {"data.d.quoted = true"}));
  EXPECT_TRUE(mentions(log_of_feeding("a.xml", "<tmx version='1.4'>\n"), {"warning", "format = \"tmx\""}));
  for (const auto& [content, keys] : Members{{pair + "en\tde\n", ""},
                                             {"cat\tKatze\n", ""},
                                             {"\"Hi,\" I said.\t\"Hallo.\"\n" + pair, ""},
                                             {pair + quoted, "quoted = false"},
                                             {"en\tde\n" + pair, "header = true"}})
    EXPECT_THAT(log_of_feeding("a.tsv", content, keys), testing::Not(testing::HasSubstr("warning"))) << content;
}

/// These runs began when CSV and SGML were plain text, and when desktop.ini was part of a corpus.
TEST_F(TextFormats, ARunThatBeganByReadingThemAsTextGoesOnSo) {
  std::filesystem::copy(source_path("tests/fixtures/revision-3"), path(""), std::filesystem::copy_options::recursive);
  for (const auto& [name, digest] : Members{{"mixed", "37e22e85c8e4846b"}, {"sides", "e2d55aee4f2803f2"}}) {
    EXPECT_TRUE(mentions(succeed(with_settings({"run", name + ".toml"}, {until(10)})).err, {"resuming from step 3\n"}));
    EXPECT_TRUE(
        mentions(succeed(with_settings({"run", name + ".toml"}, {until(30)})).err, {"resuming from step 10\n"}));
    EXPECT_EQ(report(name)["data_digest"], digest);
  }
  succeed(with_settings({"run", "sides.toml", "--restart"}, {until(30)}));
  EXPECT_NE(report("sides")["data_digest"], "e2d55aee4f2803f2");
  EXPECT_TRUE(fails_with(run({"run", "mixed.toml", "--restart"}), 2, {"by their names", "`format`"}));
}

}  // namespace
}  // namespace flowtrain::test
