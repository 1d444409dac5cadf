#include "nodes/vocabulary/vocabularies.h"

#include <sentencepiece_processor.h>

#include "gpu/random.h"
#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/text_sample.h"
#include "tests/support/corpora.h"

namespace flowtrain::test {
namespace {

using Kind = VocabularyOptions::Kind;
using testing::ElementsAre;

std::vector<RecordBlock> blocks_of(const std::string& text, size_t per_block) {
  std::vector<RecordBlock> blocks;
  uint64_t number = 0;
  for (const std::string& line : lines_of(text)) {
    if (number % per_block == 0) blocks.emplace_back();
    blocks.back().text += line;
    blocks.back().end_record(number++);
  }
  return blocks;
}

std::unique_ptr<Vocabulary> learn(const VocabularyOptions& options, const std::string& text, size_t per_block = 100) {
  MemoryBudget budget(1 << 30);
  const auto learner = make_vocabulary_learner(options, budget);
  for (const RecordBlock& block : blocks_of(text, per_block)) learner->add(block);
  return learner->finish();
}

std::unique_ptr<Vocabulary> load(Kind kind, const std::string& content) {
  const Sandbox sandbox;
  return load_vocabulary(kind, sandbox.write("given", content));
}

std::vector<int32_t> encode(const Vocabulary& vocabulary, const std::string& text) {
  std::vector<int32_t> ids;
  vocabulary.encode(text, ids);
  return ids;
}

TEST(Vocabulary, WordsGoFromTheCommonestDownAfterTheUnknownAndEndTokens) {
  const std::string text = "b a  c\tb\n<unk> </s> c b d\n";
  const auto all = learn({.kind = Kind::word}, text);
  EXPECT_EQ(all->size(), 6);
  EXPECT_EQ(all->end_token(), 1);
  EXPECT_THAT(encode(*all, " b c a d new <unk> </s>"), ElementsAre(2, 3, 4, 5, 0, 0, 0));
  EXPECT_THAT(encode(*learn({.kind = Kind::word, .size = 3}, text), "b c"), ElementsAre(2, 0));
  EXPECT_THAT(encode(*learn({.kind = Kind::word, .min_count = 2}, text), "b c a"), ElementsAre(2, 3, 0));
  EXPECT_TRUE(mentions(error_of([&] { learn({.kind = Kind::word, .min_count = 9}, text); }), {"vocab.min_count"}));
}

TEST(Vocabulary, CharactersAreCodePointsAndATabIsOne) {
  const auto characters = learn({.kind = Kind::character}, "松松松é\xffé\t😀\n");
  EXPECT_EQ(characters->size(), 6);
  EXPECT_THAT(encode(*characters, "松é\t😀x😁"), ElementsAre(2, 3, 4, 5, 0, 0));
}

TEST(Vocabulary, EachKindReadsBackWhatItStores) {
  const std::string text = random_lines(100, 1) + "\"quoted\\\" \x01\n";
  for (const Kind kind : {Kind::sentencepiece, Kind::word, Kind::character}) {
    const auto learned = learn({.kind = kind, .size = 60}, text);
    const auto loaded = load(kind, learned->file_content());
    EXPECT_EQ(encode(*loaded, text), encode(*learned, text));
    EXPECT_EQ(loaded->end_token(), learned->end_token());
  }
}

TEST(Vocabulary, APlainListKeepsItsOrder) {
  EXPECT_THAT(encode(*load(Kind::word, "\xef\xbb\xbfthe 90\r\n\r\ncat\t7\r\n"), "cat the dog"), ElementsAre(3, 2, 0));
  EXPECT_THAT(encode(*load(Kind::character, "{\n\"\n \n"), "{ \""), ElementsAre(2, 4, 3));
  const auto own = load(Kind::word, "</s>\na\n<unk>");
  EXPECT_EQ(own->end_token(), 0);
  EXPECT_THAT(encode(*own, "a b"), ElementsAre(1, 2));
}

TEST(Vocabulary, AWrongFileSaysWhatIsWrong) {
  const auto error = [](Kind kind, const std::string& content) { return error_of([&] { load(kind, content); }); };
  EXPECT_TRUE(mentions(error(Kind::word, "a\nb\na\n"), {"given lists \"a\" twice"}));
  EXPECT_TRUE(mentions(error(Kind::word, "\n"), {"no tokens"}));
  EXPECT_TRUE(mentions(error(Kind::word, "\xff\n"), {"not UTF-8"}));
  EXPECT_TRUE(mentions(error(Kind::word, R"({"the": 0})"), {"not a whole flowtrain vocabulary"}));
  EXPECT_TRUE(mentions(error(Kind::word, R"({"format": 3})"), {"later version"}));
  EXPECT_TRUE(mentions(error(Kind::word, R"({"format": 1, "kind": "char"})"), {"vocab.kind = \"char\""}));
  EXPECT_TRUE(mentions(error(Kind::character, "ab\n"), {"not one character"}));
  EXPECT_TRUE(mentions(error(Kind::sentencepiece, "a\nb\n"), {"not a SentencePiece model"}));
  EXPECT_TRUE(mentions(error(Kind::sentencepiece, ""), {"not a SentencePiece model"}));
}

TEST(SentencePiece, TheSameTextGivesTheSameModelAndItsOwnIds) {
  const std::string text = random_lines(300, 1);
  const auto vocabulary = learn({.size = 50}, text, 7);
  EXPECT_EQ(vocabulary->file_content(), learn({.size = 50}, text, 1000)->file_content());
  sentencepiece::SentencePieceProcessor reference;
  ASSERT_TRUE(reference.LoadFromSerializedProto(vocabulary->file_content()).ok());
  EXPECT_EQ(encode(*vocabulary, "oak  ива ﬁr?"), reference.EncodeAsIds("oak  ива ﬁr?"));
}

TEST(SentencePiece, ALanguageModelsIsLossless) {
  const auto vocabulary = learn({.size = 320, .lossy_if_small = false}, random_lines(300, 1));
  sentencepiece::SentencePieceProcessor reference;
  ASSERT_TRUE(reference.LoadFromSerializedProto(vocabulary->file_content()).ok());
  for (const std::string text : {"  two  spaces ", "tab\tand\nnewline\r\n", "ﬁ Ａ 😀 </s>"}) {
    EXPECT_EQ(reference.DecodeIds(encode(*vocabulary, text)), text);
  }
}

TEST(SentencePiece, ASizeBeyondTheTextShrinksAndOneBelowItsCharactersIsRefused) {
  EXPECT_LT(learn({.size = 8000}, "one line\n")->size(), 256 + 30);
  EXPECT_LT(learn({.size = 8000}, std::string(9000, 'x') + "\n")->size(), 256 + 100);
  EXPECT_TRUE(mentions(error_of([] { learn({.size = 5}, random_lines(50, 1)); }), {"Raise vocab.size"}));
  EXPECT_TRUE(
      mentions(error_of([] { learn({.size = 100, .lossy_if_small = false}, random_lines(50, 1)); }), {"256 bytes"}));
}

TEST(SentencePiece, TextWithNothingVisibleIsAnErrorAndNotAnAbort) {
  for (const char* text : {"\n", "  \t\n", "\x01\x7f\n", "\u200b\u3000\ufeff\u2581\n"}) {
    EXPECT_TRUE(mentions(error_of([&] { learn({.size = 50}, text); }), {"no text to learn from"}));
  }
}

/// Pairs of lines. The source has common words, and the target also a word of its own in each line.
std::string pairs_with_rare_words(int count) {
  std::string text;
  int number = 0;
  for (const std::string& line : lines_of(random_lines(count, 1))) {
    text += line + field_separator + "the w" + std::to_string(number++) + " the end\n";
  }
  return text;
}

Vocabularies learn_all(const std::vector<VocabularyOptions>& options, const std::vector<RecordBlock>& blocks,
                       uint64_t memory) {
  MemoryBudget budget(memory);
  VocabulariesLearner learner(options, load_vocabularies(options), budget);
  for (const RecordBlock& block : blocks) learner.add(block);
  Vocabularies learned = learner.finish();
  MemoryLease(budget, "all of it", "").resize(memory);
  return learned;
}

TEST(Vocabularies, EachSideLearnsFromItsOwnField) {
  const Vocabularies two = learn_all(
      {{.kind = Kind::word, .side = VocabularySide::source}, {.kind = Kind::character, .side = VocabularySide::target}},
      blocks_of("a b b\xffxy\n", 1), 1 << 20);
  EXPECT_THAT(encode(two.source(), "b a xy"), ElementsAre(2, 3, two.source().unknown_token()));
  EXPECT_THAT(encode(two.target(), "xyb"), ElementsAre(2, 3, two.target().unknown_token()));
}

TEST(Vocabularies, TheOrderOfTheRecordsMakesNoDifferenceAndTheStatedMemoryIsEnough) {
  const std::string text = pairs_with_rare_words(6000);
  std::vector<RecordBlock> shuffled = blocks_of(text, 1);
  Random(1, "order").shuffle(std::span(shuffled));
  for (const Kind kind : {Kind::sentencepiece, Kind::word, Kind::character}) {
    const std::vector<VocabularyOptions> options{
        {.kind = kind, .size = 50, .sample = 64 << 10, .side = VocabularySide::source},
        {.kind = kind, .size = 50, .sample = 64 << 10, .side = VocabularySide::target}};
    EXPECT_EQ(learn_all(options, shuffled, learning_memory(options).peak).files(),
              learn_all(options, blocks_of(text, 1000), 1 << 30).files());
  }
}

TEST(Vocabularies, WordsAreCountedExactlyWhileTheyAreFewAndElseInASample) {
  const std::string text = pairs_with_rare_words(20000) + "once\xffonce\n";
  VocabularyOptions options{.kind = Kind::word, .sample = 64 << 10, .side = VocabularySide::source};
  EXPECT_THAT(encode(*learn(options, text), "once"), ElementsAre(22));
  options.side = VocabularySide::target;
  EXPECT_LT(learn(options, text)->size(), 2000);
  options.min_count = 30000;  // Far more than the sample holds of any word.
  EXPECT_THAT(encode(*learn(options, text), "the end"), ElementsAre(2, 0));
}

TEST(Vocabularies, ASampleBeyondTheBudgetIsRefusedWithTheWayOut) {
  const std::vector<RecordBlock> blocks = blocks_of(random_lines(6000, 1), 1000);
  EXPECT_TRUE(mentions(error_of([&] { learn_all({{.size = 50}}, blocks, 2 << 20); }),
                       {"(2 MiB)", "lower vocab.sample from 32 MiB", "25 times"}));
  EXPECT_TRUE(learn_all({{.size = 50, .sample = 64 << 10}}, blocks, 2 << 20).complete());
}

Words sample_of(const std::string& text, size_t most_bytes, size_t per_block) {
  TextSample sample(most_bytes);
  for (const RecordBlock& block : blocks_of(text, per_block)) sample.add(block);
  EXPECT_LE(sample.bytes(), most_bytes);
  Words passages;
  for (const uint32_t passage : sample.file_order()) passages.emplace_back(sample[passage]);
  return passages;
}

TEST(TextSample, IsSpreadOverTheWholeCorpusWhateverTheBlocks) {
  std::string text;
  for (int line = 0; line < 50000; ++line) text += std::to_string(line) + "\n";
  const Words sample = sample_of(text, 21000, 13);
  EXPECT_EQ(sample, sample_of(text, 21000, 50000));
  ASSERT_GT(sample.size(), 800);
  EXPECT_NEAR(std::stoi(sample[sample.size() / 2]), 25000, 3000);
}

TEST(TextSample, ChopsALongLineBetweenCharacters) {
  std::string line;
  for (int i = 0; i < 5000; ++i) line += "松";
  std::string joined;
  for (const std::string& passage : sample_of(line, 1 << 20, 1)) {
    EXPECT_TRUE(is_utf8(passage) && passage.size() <= TextSample::longest_passage);
    joined += passage;
  }
  EXPECT_EQ(joined, line);
}

}  // namespace
}  // namespace flowtrain::test
