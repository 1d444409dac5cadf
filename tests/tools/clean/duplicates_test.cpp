// Duplicates across datasets, near-duplicates, and overlaps with held-out sets.

#include <cmath>

#include "tests/tools/clean/cleaning_job.h"

namespace flowtrain::test {
namespace {

class Duplicates : public CleaningJob {
 protected:
  Duplicates() { write("job.toml", "[data.d]\nfiles = 'd.txt'\n[write]\npath = 'out.txt'\n"); }
};

TEST_F(Duplicates, ADatasetYieldsToThoseBeforeItInTheJobFile) {
  write("d.txt", "a\nb\nb\n");
  write("c.txt", "c\nb\nc\n");
  write("job.toml", read("job.toml") + "[data.c]\nfiles = 'c.txt'\ndedup = 'all'\n");
  finish({});
  EXPECT_EQ(read("out.txt"), "a\nb\nb\nc\n");
  EXPECT_EQ(report()["data"]["c"]["dropped"], (Json{{"duplicate", 2}}));
  // The written job sorts its tables, and must mean the same.
  succeed({"run", "runs/job/job.toml", "--set", "output=again", "--set", "write.path=again.txt"});
  EXPECT_EQ(read("again.txt"), read("out.txt"));
  EXPECT_TRUE(fails_with(attempt({"data.d.dedup=['c']"}), 2, {"leads back"}));
}

TEST_F(Duplicates, AcrossDatasetsTheBudgetChangesNothing) {
  Words first;
  Words second;
  for (uint64_t number = 0; number < 60000; ++number) {
    first.push_back(word_number(number));
    second.push_back(word_number(number * 2));
  }
  write("d.txt", text_of_lines(first));
  write("e.txt", text_of_lines(second));
  write("job.toml",
        "stage = [{ mix = { e = 1 }, until = '1 epochs of e' }, { mix = { d = 1 }, until = '1 epochs of d' }]\n"
        "[data.d]\nfiles = 'd.txt'\n[data.e]\nfiles = 'e.txt'\ndedup = 'all'\n");
  const std::string fed = succeed({"feed"}).out;
  EXPECT_EQ(lines_of(fed).size(), 90000);
  EXPECT_EQ(succeed({"feed", "--set", "resources.memory=1 MiB"}).out, fed);
}

TEST_F(Duplicates, NearCopiesIgnoreCaseAccentsDigitsAndPunctuationInAnyScript) {
  const std::string chinese = "今天早上天气很冷所以孩子们都留在家里看书写字画画一直到中午才出门去公园散步";
  const Words lines{
      "Café 12: " + word_run(0, 9), "cafe, 99 " + word_run(0, 9) + "!", word_run(20, 9), "a", "b", "A.", chinese,
      "“" + chinese + "”。"};
  write("d.txt", text_of_lines(lines));
  finish({"data.d.near_dedup=true"});
  EXPECT_EQ(read("out.txt"), text_of_lines({lines[0], lines[2], "a", "b", chinese}));
  EXPECT_EQ(report()["data"]["d"]["dropped"], (Json{{"near_duplicate", 3}}));
}

TEST_F(Duplicates, PlantedCopiesAreFoundAtTheRateThatTheBandsPredictInAnyBudget) {
  constexpr int originals = 12000;
  // Each text has 40 shingles, and a copy that is shifted by 7 words shares 33 of their 47.
  const double chance = 1 - std::pow(1 - std::pow(33.0 / 47, 8), 14);
  std::string text;
  for (const uint64_t shift : {0, 7}) {
    for (uint64_t number = 0; number < originals; ++number) text += word_run(number * 60 + shift, 44) + "\n";
  }
  write("d.txt", text);
  const Words settings{"data.d.near_dedup=true", "write.dropped=no.txt"};
  finish(settings);
  const std::string kept = read("out.txt");
  const std::string dropped = read("no.txt");
  EXPECT_TRUE(kept.starts_with(text.substr(0, text.size() / 2)));
  EXPECT_NEAR(report()["data"]["d"]["dropped"]["near_duplicate"].get<double>() / originals, chance, 0.02);

  const Outcome tight = finish({settings[0], settings[1], "resources.memory=12 MiB", "resources.threads=1"});
  EXPECT_TRUE(mentions(tight.err, {"near_dedup has filled its memory"}));
  EXPECT_TRUE(read("out.txt") == kept);
  EXPECT_TRUE(read("no.txt") == dropped);
}

TEST_F(Duplicates, AWriteMayLoseAWholeDatasetToAnEarlierOne) {
  write("d.txt", "a\nb\n");
  const Words settings{"data.e={ files = 'd.txt', dedup = 'all' }"};
  succeed(with_settings({"check"}, settings));
  finish(settings);
  EXPECT_EQ(read("out.txt"), "a\nb\n");
}

TEST_F(Duplicates, NeitherAnEditNorAnUnreadTestSetLetsATestRecordThroughInSilence) {
  write("test.txt", "Tom &amp;  Jerry\n");
  write("d.txt", "Tom &amp;  Jerry\nother\n");
  const Outcome outcome = finish(
      {"test.t.files=test.txt", "data.d.exclude_held_out={ words = 12 }", "data.d.clean=[{ kind = 'unescape' }]"});
  EXPECT_EQ(read("out.txt"), "other\n");
  EXPECT_TRUE(mentions(outcome.err, {"1 of 1 record have under 12 words"}));
  write("test.jsonl", "{\"question\":\"other\"}\n");
  const Words unread{"test.t.files=test.jsonl", "data.d.exclude_held_out=true"};
  EXPECT_TRUE(fails_with(attempt(unread), 1, {"test.t: no record is left"}));
  write("test.jsonl", read("test.jsonl") + "{\"text\":\"a\"}\n");
  EXPECT_TRUE(mentions(finish(unread).err, {"1 missing_field. exclude_held_out does not know"}));
}

TEST_F(Duplicates, ARunOfWordsFromAHeldOutSetDropsARecord) {
  write("test.txt", word_run(100, 30) + "\n");
  const Words lines{"so " + word_run(105, 11) + " yes", "So: " + word_run(105, 12) + ", yes"};
  write("d.txt", text_of_lines(lines));
  finish({"test.t.files=test.txt", "data.d.exclude_held_out={ words = 12 }"});
  EXPECT_EQ(read("out.txt"), lines[0] + "\n");
  EXPECT_EQ(report()["data"]["d"]["dropped"], (Json{{"overlap", 1}}));
}

}  // namespace
}  // namespace flowtrain::test
