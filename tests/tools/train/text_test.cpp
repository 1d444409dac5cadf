// What becomes of a user's text: in a vocabulary, in scores, and on a terminal.

#include "nodes/vocabulary/vocabulary.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

class Text : public testing::Test, public Sandbox {
 protected:
  Text() { write_translation_job(*this); }

  std::string train(Words settings) const {
    settings.insert(settings.begin(), "train.until=2 steps");
    return succeed(with_settings({"run", "--restart"}, settings)).err;
  }
  std::unique_ptr<Vocabulary> learned() const {
    return load_vocabulary(VocabularyOptions::Kind::sentencepiece, path("runs/job/checkpoints/last/vocab.spm"));
  }
  Words pieces_of(const std::string& text) const {
    std::vector<int32_t> ids;
    const auto vocabulary = learned();
    vocabulary->encode(text, ids);
    Words pieces;
    for (const int32_t id : ids) pieces.push_back(vocabulary->decode({&id, 1}));
    return pieces;
  }
  std::string round_trip(const std::string& text) const {
    std::vector<int32_t> ids;
    learned()->encode(text, ids);
    return learned()->decode(ids);
  }
  void write_chinese_targets() const {
    for (const std::string name : {"train", "valid"})
      write(name + ".tgt", shell("sed -E 's/[^ ]+ ?/松树/g; s/$/很高。/' " + name + ".src").out);
  }
};

TEST_F(Text, ALearnedVocabularyGivesBackAnyText) {
  EXPECT_FALSE(mentions(train({"vocab={size=320}"}), {"no room"}));
  for (const std::string text : {"10⁶ m², ½", "你好，（世界）！", "two  spaces\u00a0and ﬁ", "😀 OAK"})
    EXPECT_EQ(round_trip(text), text);
}

TEST_F(Text, ASizeWithNoRoomForTheBytesNormalizesAndSaysSo) {
  EXPECT_TRUE(mentions(train({"vocab={size=60}"}), {"no room for the 256 bytes"}));
  EXPECT_EQ(round_trip("ﬁr  oak"), "fir oak");
  const Json digest = report()["data_digest"];
  EXPECT_FALSE(mentions(train({"vocab={size=60, normalize='nfkc', byte_fallback=false}"}), {"no room"}));
  EXPECT_EQ(report()["data_digest"], digest);
  EXPECT_TRUE(fails_with(run({"run", "--restart", "--set", "vocab={size=60, byte_fallback=true}"}), 1, {"256 bytes"}));
}

TEST_F(Text, SymbolsStayWholeAndDigitsMayBeSplit) {
  write("train.src", shell("sed 's/ /2024 /; s/$/ 2024/' train.src").out);
  train({"vocab={size=330}"});
  EXPECT_EQ(pieces_of("2024").back(), "2024");
  train({"vocab={size=330, split_digits=true, symbols=['<2de>', 'a,\"b']}"});
  EXPECT_THAT(pieces_of("oak 2024"), testing::IsSupersetOf({"2", "0", "2", "4"}));
  EXPECT_THAT(pieces_of("oak<2de>a,\"b"), testing::IsSupersetOf({"<2de>", "a,\"b"}));
}

TEST_F(Text, UnknownTokensAreCountedAfterTheModifiers) {
  const auto shouting = [](const std::string& probability) -> Words {
    return {"modifier=[{kind='upper_case', probability=" + probability + "}]", "train.until=2 epochs"};
  };
  EXPECT_FALSE(mentions(train(shouting("0")), {"warning"}));
  EXPECT_TRUE(mentions(train(shouting("0.2")), {"warning", "tokens are unknown", "as in \""}));
  for (const char* command : {"run", "check"}) {
    const Outcome outcome = run(with_settings({command, "--set", "output=loud"}, shouting("1")));
    EXPECT_TRUE(fails_with(outcome, 1, {"tokens are unknown", "before the modifiers", "vocab.max_unknown"}));
  }
  EXPECT_EQ(report("loud")["steps"], 0);
}

TEST_F(Text, AnOutputHasTheUnknownTokenOnlyIfAsked) {
  write("words.txt", "oak\n");
  EXPECT_TRUE(mentions(train({"vocab={kind='word', file='words.txt', max_unknown=1}", "train.until=60 steps"}),
                       {"are unknown"}));
  EXPECT_FALSE(mentions(shell("$FLOWTRAIN translate runs/job <valid.src").out, {"<unk>"}));
  EXPECT_TRUE(mentions(shell("$FLOWTRAIN translate runs/job --allow-unknown <valid.src").out, {"<unk>"}));
}

TEST_F(Text, BleuTakesItsTokenizerFromTheTargets) {
  write_chinese_targets();
  const Words chinese{"vocab={source={kind='word'}, target={kind='char'}}", "validate.metric=bleu",
                      "train.until=60 steps"};
  EXPECT_TRUE(mentions(train(chinese), {"valid.pairs: BLEU has sacreBLEU's tokenizer zh"}));
  EXPECT_GT(report()["valid"]["pairs"]["bleu"], 10);
  EXPECT_EQ(report()["tokenize"], Json({{"valid.pairs", "zh"}}));

  const std::string log =
      train({chinese[0], chinese[1], chinese[2], "validate.tokenize=13a", "validate.every=20 steps"});
  EXPECT_TRUE(mentions(log, {"BLEU with 13a stays near 0", "has been 0 in 3 validations"}));
  EXPECT_EQ(report()["best_step"], 60);
}

TEST_F(Text, AnyOfSeveralReferencesMayMatch) {
  const Words settings{"validate.metric=bleu", "train.until=90 steps"};
  train(settings);
  EXPECT_LT(report()["valid"]["pairs"]["bleu"], 50);
  const Json loss = report()["valid"]["pairs"]["loss"];
  write("own.tgt", shell("$FLOWTRAIN translate runs/job --beam 1 <valid.src").out);
  const Outcome scored = succeed({"eval", "runs/job", "--json", "--beam", "1", "--source", "valid.src", "--target",
                                  "valid.tgt", "--reference", "own.tgt"});
  EXPECT_NEAR(Json::parse(scored.out)["test"]["given"]["bleu"], 100, 1e-6);
  train({settings[0], settings[1], "valid.pairs.references=['own.tgt']"});
  EXPECT_NEAR(report()["valid"]["pairs"]["bleu"], 100, 1e-6);
  EXPECT_EQ(report()["valid"]["pairs"]["loss"], loss);
  EXPECT_TRUE(fails_with(run({"eval", "runs/job", "--reference", "own.tgt"}), 2, {"goes with --source"}));
  EXPECT_TRUE(fails_with(run({"eval", "runs/job", "--tokenize", "zh", "--no-decode"}), 2, {"decoded text"}));
}

TEST_F(Text, EscapesInNamesAndSamplesNeverReachTheTerminal) {
  const std::string escapes = "\x1b]0;title\a\u009b2J";
  write("valid.src", "oak " + escapes + "\n");
  write("valid.tgt", escapes + " oak\n");
  write("more/" + escapes + ".src", "\xff\n");
  const std::string logs = train({}) + succeed({"check"}).out +
                           run({"feed", "--set", "data.pairs={files='more'}"}).err + run({"run", escapes}).err +
                           run({"run", "--set", "vocab.kind=" + escapes}).err;
  EXPECT_TRUE(mentions(logs, {"input:  oak", "title"}));
  for (const std::string raw : {"\x1b", "\a", "\u009b"})
    EXPECT_FALSE(mentions(logs + read("runs/job/train.log"), {raw}));
}

}  // namespace
}  // namespace flowtrain::test
