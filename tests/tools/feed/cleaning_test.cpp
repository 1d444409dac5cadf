#include <set>

#include "gpu/random.h"
#include "tests/support/corpora.h"
#include "tests/support/packing.h"

namespace flowtrain::test {
namespace {

using testing::ElementsAre;

const std::string tight = "resources.memory=400 KiB";

std::string joined(const Words& lines) {
  std::string text;
  for (const std::string& line : lines) text += line + "\n";
  return text;
}

Words sorted(Words lines) {
  std::ranges::sort(lines);
  return lines;
}

/// The job feeds data.d, which is d.tsv, in the file's order.
class Cleaning : public testing::Test, public Sandbox {
 protected:
  Cleaning() { write("job.toml", "[data.d]\nfiles = 'd.tsv'\nshuffle = 'none'\n[resources]\nscratch = 'scratch'\n"); }

  Outcome attempt(const Words& settings) const {
    return run(with_settings({"feed", "--report", "fed.json"}, settings));
  }

  /// Checks that the report accounts for every record.
  Words feed(const Words& settings) {
    const Outcome outcome = attempt(settings);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    log_ = outcome.err;
    const Json account = json("fed.json")["data"]["d"];
    int64_t total = account["kept"];
    for (const Json& count : account["dropped"]) total += count.get<int64_t>();
    EXPECT_EQ(account["read"], total);
    const Words lines = lines_of(outcome.out);
    EXPECT_EQ(account["kept"], lines.size());
    return lines;
  }

  Json dropped() const { return json("fed.json")["data"]["d"]["dropped"]; }
  const std::string& log() const { return log_; }

 private:
  std::string log_;
};

TEST_F(Cleaning, AFilterCountsTheWordsOfBothSidesAndItsBoundsAreInclusive) {
  write("d.tsv", joined({"a b\tc d", "a\tb c", "a b\tc", " a  b \tc d e f", "a b c\td e f g h i j", "a b c d e\tf g",
                         "a b c d e f\tg h i", "a\u00a0b\tc d"}));
  EXPECT_THAT(feed({"data.d.filter={min_words=2, max_words=6, max_ratio=2}"}),
              ElementsAre("a b\tc d", " a  b \tc d e f", "a b c d e f\tg h i"));
  EXPECT_EQ(dropped(), Json({{"too_few_words", 3}, {"too_many_words", 1}, {"word_ratio", 1}}));
}

TEST_F(Cleaning, AnEmptySideIsOutOfAnyRatio) {
  write("d.tsv", joined({"a\t", "\t", "a\tb"}));
  EXPECT_THAT(feed({"data.d.keep_empty=true", "data.d.filter.max_ratio=9"}), ElementsAre("\t", "a\tb"));
  EXPECT_EQ(feed({"data.d.keep_empty=true", "data.d.filter.max_words=9"}).size(), 3);
}

TEST_F(Cleaning, LosingMoreThanAFifthIsAWarningUnlessToDedup) {
  write("d.tsv", joined({"a\tb", "a\tb", "a\tb", "a b\tc", "a b c\td"}));
  feed({"data.d.dedup=true", "data.d.filter.max_words=2"});
  EXPECT_FALSE(mentions(log(), {"warning"}));
  feed({"data.d.dedup=true", "data.d.filter.max_words=1"});
  EXPECT_TRUE(mentions(log(), {"warning", "data.d loses 40%", "too_many_words", "filter.max_words"}));
  EXPECT_TRUE(fails_with(attempt({"data.d.filter.min_words=2"}), 1, {"no record is left", "filter.min_words"}));
}

TEST_F(Cleaning, DedupComparesWholeRecordsFieldByField) {
  write("d.tsv", joined({"ab\tc\t1", "a\tbc\t2", "ab\tc\t3", "ab\tc\t1\r", "c\tab\t4"}));
  EXPECT_THAT(feed({"data.d.dedup=true"}), ElementsAre("ab\tc\t1", "a\tbc\t2", "ab\tc\t3", "c\tab\t4"));
  EXPECT_THAT(feed({"data.d.dedup=true", "data.d.fields=[1, 2]"}), ElementsAre("ab\tc", "a\tbc", "c\tab"));
  EXPECT_EQ(dropped(), Json({{"duplicate", 2}}));
}

TEST_F(Cleaning, NumberedPairsKeepTheirPartnersAndTheirOrderInAnyBudgetWithEachShuffle) {
  const Words awkward{{"\0", 1}, "\u2028", "\u0085", "\ufeff", "\"", "\\n", "\x1a", "\u677e", "\f"};
  const Random random(1, "pairs");
  std::string source;
  std::string target;
  std::set<uint64_t> seen;
  std::vector<std::pair<uint64_t, std::string>> kept;
  for (uint64_t line = 0; line < 60000; ++line) {
    const uint64_t id = random.below(line, 90000);
    const std::string left = "s" + std::to_string(id) + awkward[id % awkward.size()];
    const std::string right = id % 50 == 0 ? " " : id % 50 == 1 ? "t\xff" : "t" + awkward[id % 7] + std::to_string(id);
    source += left + "\n";
    target += right + "\r\n";
    if (id % 50 > 1 && seen.insert(id).second) kept.emplace_back(line, (left + "\t") += right);
  }
  write("s.gz", packed("gz", source));
  write("t.zip", packed("zst.zip", target));

  const Random keys = Random(5, "shuffle").fork("d").fork(uint64_t{0});
  for (const auto& [shuffle, window] : std::map<std::string, size_t>{
           {"shuffle='none'", 1}, {"shuffle='window', window=20000", 20000}, {"shuffle='global'", kept.size()}}) {
    std::map<std::pair<size_t, uint64_t>, std::string> order;
    for (size_t index = 0; index < kept.size(); ++index) {
      order[{index / window, keys.bits(kept[index].first)}] = kept[index].second;
    }
    Words expected;
    for (const auto& entry : order) expected.push_back(entry.second);
    const std::string data = "data.d={source='s.gz', target='t.zip', dedup=true, " + shuffle + "}";
    EXPECT_TRUE(feed({data, "seed=5", "resources.threads=1"}) == expected) << shuffle;
    const Json in_memory = dropped();
    EXPECT_FALSE(exists("scratch"));
    EXPECT_TRUE(feed({data, "seed=5", "resources.threads=4", "resources.memory=700 KiB"}) == expected) << shuffle;
    EXPECT_EQ(dropped(), in_memory);
    EXPECT_TRUE(mentions(log(), {window == kept.size() ? "shuffling through" : "dedup has filled its memory"}));
    EXPECT_TRUE(std::filesystem::remove(path("scratch")));
  }
}

TEST_F(Cleaning, HoldOutGoesByContentAndTakesTheCopiesToo) {
  Words lines;
  for (int number = 0; number < 3000; ++number) lines.push_back("s" + std::to_string(number % 1500) + "\tt");
  write("d.tsv", joined(lines));
  const Words training = sorted(feed({"data.d.hold_out=40"}));
  EXPECT_EQ(dropped(), Json({{"held_out", 80}}));
  EXPECT_EQ(std::set(training.begin(), training.end()).size(), 1460);

  std::ranges::reverse(lines);
  write("d.tsv", joined(lines));
  EXPECT_EQ(sorted(feed({"data.d.hold_out=40", "seed=2", "data.d.shuffle=global", tight})), training);
  EXPECT_TRUE(std::ranges::includes(training, sorted(feed({"data.d.hold_out=100"}))));
  EXPECT_EQ(feed({"data.d.hold_out=1499", "data.d.dedup=true"}).size(), 1);
  EXPECT_TRUE(fails_with(attempt({"data.d.hold_out=1500"}), 1, {"data.d.hold_out", "only 1,500 distinct records"}));
}

TEST_F(Cleaning, WhatIsHeldOutIsExactlyTheValidationSet) {
  write_translation_job(*this);
  const Words all = sorted(lines_of(succeed({"feed", "--set", "data.pairs.dedup=true"}).out));
  const Words training = sorted(lines_of(succeed({"feed", "--set", "data.pairs.hold_out=30", "--unset", "valid"}).out));
  Words missing;
  std::ranges::set_difference(all, training, std::back_inserter(missing));
  ASSERT_EQ(missing.size(), 30);
  write("missing.tsv", joined(missing));
  succeed({"run", "--unset", "valid", "--set", "data.pairs.hold_out=30", "--set", "test.missing.files=missing.tsv"});
  EXPECT_NEAR(report()["valid"]["pairs"]["loss"], report()["test"]["missing"]["loss"], 1e-5);
  EXPECT_EQ(report()["data"]["pairs"]["kept"], training.size());
  EXPECT_FALSE(exists("runs/job/scratch"));
  EXPECT_TRUE(fails_with(run({"feed", "--set", "data.pairs.hold_out=30"}), 2, {"hold_out makes a set of this name"}));
}

TEST_F(Cleaning, ExcludeHeldOutDropsWhatSharesASourceOrATargetWithAnySet) {
  write("d.tsv", joined({"v\tx", "x\tV", "V\tv", "t\tT", "v x\tV x", "x\t"}));
  write("v.tsv", "v\tV\nw\t\n");
  write("t.tsv", "t\tT\n");
  const Words sets{"valid.v={files='v.tsv', keep_empty=true}", "test.t.files=t.tsv", "data.d.keep_empty=true"};
  EXPECT_EQ(feed(sets).size(), 6);
  EXPECT_THAT(feed({sets[0], sets[1], sets[2], "data.d.exclude_held_out=true"}),
              ElementsAre("V\tv", "v x\tV x", "x\t"));
  EXPECT_EQ(dropped(), Json({{"overlap", 3}}));
  EXPECT_TRUE(fails_with(attempt({"data.d.exclude_held_out=true"}), 2, {"no [valid] or [test]"}));
}

TEST_F(Cleaning, ExcludeHeldOutCoversWhatHoldOutTakes) {
  write("d.tsv", joined({"a\t1", "a\t2", "b\t3", "b\t4", "c\t5", "c\t6"}));
  EXPECT_EQ(feed({"data.d.hold_out=1", "data.d.exclude_held_out=true"}).size(), 4);
  EXPECT_EQ(dropped(), Json({{"held_out", 1}, {"overlap", 1}}));
}

/// A model of what comes on standard input.
class Streams : public testing::Test, public Sandbox {
 protected:
  Streams() {
    write_language_model_job(*this);
    write("letters.txt", "a\ne\n \n");
  }

  Outcome piped(const std::string& command, const Words& settings) const {
    std::string line = "$FLOWTRAIN " + command + " --set data.text.files=-";
    for (const std::string& setting : settings) line += " --set '" + setting + "'";
    return shell(line + " < <(cat train.txt)");
  }
};

TEST_F(Streams, AJobThatNeedsASecondPassIsExit2AndSaysWhy) {
  const std::string given = "vocab.file=letters.txt";
  const std::map<std::string, Words> reasons{{"learning a vocabulary", {}},
                                             {"a second epoch", {given, "train.until=2 epochs"}},
                                             {"counting an epoch's records", {given, "train.until=0.5 epochs"}},
                                             {"hold_out", {given, "data.text.hold_out=5"}}};
  for (const auto& [reason, settings] : reasons) {
    for (const std::string command : {"run", "check", "profile"}) {
      EXPECT_TRUE(fails_with(piped(command, settings), 2, {reason, "second pass over standard input"})) << command;
    }
    if (settings.empty()) continue;
    const Outcome fed = piped("feed", settings);
    EXPECT_TRUE(fails_with(fed, 2, {reason, "second pass over standard input"}));
    EXPECT_EQ(fed.out, "");
  }
  EXPECT_FALSE(exists("runs"));
}

TEST_F(Streams, AnEndThatComesTooSoonIsNoSuccess) {
  const Outcome fed = piped("feed", {"train.until=61 records"});
  EXPECT_TRUE(fails_with(fed, 2, {"second pass over standard input"}));
  EXPECT_EQ(fed.out, read("train.txt"));
  EXPECT_TRUE(fails_with(piped("run", {"vocab.file=letters.txt", "vocab.max_unknown=1", "train.until=999 steps"}), 2,
                         {"second pass"}));
}

TEST_F(Streams, AGlobalShuffleKeepsTheRecordsForLaterEpochs) {
  write("train.txt", random_lines(20000, 1));
  const Words settings{"data.text.shuffle=global", "train.until=3 epochs", "data.text.dedup=true"};
  const std::string from_file = succeed(with_settings({"feed"}, settings)).out;
  const Outcome outcome = piped("feed", {settings[0], settings[1], settings[2], tight});
  EXPECT_TRUE(fails_with(outcome, 0, {"shuffling through"}));
  EXPECT_TRUE(outcome.out == from_file);
}

TEST_F(Streams, AWindowGoesOnWhileItsWriterIsSilent) {
  // The writer goes on only once the first window has been read.
  const Outcome outcome = shell(
      "mkfifo seen; { seq 15; cat seen; } | $FLOWTRAIN feed --set 'data.text={files=\"-\", shuffle=\"window\", "
      "window=10, dedup=true}' | { head -n 10 | sort -n | xargs; echo 16 >seen; sort -n | xargs; }");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "1 2 3 4 5 6 7 8 9 10\n11 12 13 14 15 16\n");
}

TEST_F(Streams, StandardInputTrainsButCannotResume) {
  EXPECT_EQ(piped("run", {"vocab.file=letters.txt", "vocab.max_unknown=1", "train.until=2 steps"}).status, 0);
  EXPECT_TRUE(fails_with(piped("run", {"vocab.file=letters.txt", "vocab.max_unknown=1", "train.until=4 steps"}), 2,
                         {"standard input cannot resume", "--restart"}));
}

TEST_F(Cleaning, EachCleanerIsANodeWhoseDropsAreCountedUnderItsOwnReason) {
  write("d.tsv", "Paris\tParis\nthe same\tthe same\na\tb\n\t\n");
  EXPECT_THAT(feed({"data.d.clean=[{ kind = 'identical', min_words = 2 }]"}), ElementsAre("Paris\tParis", "a\tb"));
  EXPECT_EQ(json("fed.json")["data"]["d"]["dropped"], (Json{{"empty", 1}, {"identical", 1}}));

  const Words twice{"data.d.clean=[{ kind = 'identical', min_words = 2 }, { kind = 'identical' }]",
                    "node.identical.workers=2"};
  EXPECT_THAT(feed(twice), ElementsAre("a\tb"));
  EXPECT_TRUE(mentions(succeed(with_settings({"graph"}, twice)).out, {"identical:d ", "identical:d.2"}));
  write("d.tsv", "a\ta\n");
  EXPECT_TRUE(fails_with(attempt(twice), 1, {"dropped 1 identical", "the source and the target are different"}));
  EXPECT_TRUE(fails_with(attempt({"data.d.clean=[{ kind = 'identicl' }]"}), 2, {"Did you mean \"identical\"?"}));
  EXPECT_TRUE(fails_with(attempt({"data.d.fields=[1]", twice[0]}), 2, {"these records have one field"}));
}

}  // namespace
}  // namespace flowtrain::test
