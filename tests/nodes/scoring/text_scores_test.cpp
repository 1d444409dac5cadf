#include "nodes/scoring/text_scores.h"
#include "nodes/scoring/bleu_tokenizers.h"

#include <gtest/gtest.h>

namespace flowtrain::test {
namespace {

TextScore score_of(const std::vector<std::pair<std::string, std::string>>& pairs) {
  TextScorer scorer;
  for (const auto& [output, reference] : pairs) scorer.add(output, reference);
  return scorer.score();
}

// The figures are those of sacreBLEU 2.6.

TEST(TextScores, AwkwardTextScoresAsInSacreBleu) {
  const TextScore score =
      score_of({{"The cat sat on the mat.", "The cat is on the mat ."},
                {"It costs $3.50, or 1,000-2,000 yen...", "It costs $ 3.50 , or 1,000 - 2,000 yen . . ."},
                {"&amp;lt;b&gt; isn't <skipped>a-b (x/y)", "<b> isn't a-b ( x / y ) !"},
                {"松\u00a0の木\x1fです e\u0301 😀 .,9.", "松 の木 です \u00e9 😀 ., 9 ."},
                {"", "nothing came"},
                {"short", "a"}});
  EXPECT_NEAR(score.bleu, 70.6362703241731, 1e-9);
  EXPECT_NEAR(score.chrf, 67.07517651298214, 1e-9);
}

TEST(TextScores, MissingOrdersAndShortOutputsScoreAsInSacreBleu) {
  const std::vector<std::tuple<std::string, std::string, double, double>> cases{
      {"a b c d e", "a x c y e", 14.058533129758727, 12},
      {"a b c", "a b c", 0, 100},
      {"x", "y", 0, 0},
      {"one two three four", "one two three four five six seven", 47.23665527410149, 56.324977078189406}};
  for (const auto& [output, reference, bleu, chrf] : cases) {
    EXPECT_NEAR(score_of({{output, reference}}).bleu, bleu, 1e-9) << output;
    EXPECT_NEAR(score_of({{output, reference}}).chrf, chrf, 1e-9) << output;
  }
}

TEST(TextScores, EachTokenizerAndSeveralReferencesScoreAsInSacreBleu) {
  const std::vector<std::array<std::string_view, 3>> rows{
      {"他说：“今天天气很好，3.5度。”", "他说:“今天的天气很好,3.5度。”", "他说今天天气不错"},
      {" OK, 5€+7%—好的…𠀀𠀁 a-b 1,000. ", "OK，5€ + 7%——好…𠀀𠀁 a-b 1,000.", ""},
      {"これは日本語の文です。", "これは日本語の文章です。", "これが日本語の文です"},
      {"the the the cat &amp; dog", "the cat and the dog", "the the cat & dog are here now"}};
  for (const auto& [tokenizer, with_one, with_two] :
       {std::tuple(BleuTokenizer::mteval_13a, 19.075221214929137, 41.302393623903484),
        {BleuTokenizer::chinese, 48.52224280410021, 58.535617001594744},
        {BleuTokenizer::international, 41.85020408710653, 46.47497992204426},
        {BleuTokenizer::characters, 60.06249773559952, 66.77908463304952}}) {
    TextScorer one(tokenizer);
    TextScorer two(tokenizer);
    for (const auto& row : rows) {
      one.add(row[0], row[1]);
      two.add(row[0], std::span(row).subspan(1));
    }
    EXPECT_NEAR(one.score().bleu, with_one, 1e-9);
    EXPECT_NEAR(two.score().bleu, with_two, 1e-9);
    EXPECT_NEAR(two.score().chrf, 53.71522890483418, 1e-9);
  }
}

TEST(TextScores, TheTargetsScriptChoosesTheTokenizer) {
  for (const auto& [target, tokenizer] : {std::pair("The word 松 means a pine tree.", BleuTokenizer::mteval_13a),
                                          {"오늘은 날씨가 아주 좋습니다.", BleuTokenizer::mteval_13a},
                                          {"NASA 今天发射了新的卫星。", BleuTokenizer::chinese},
                                          {"今日は天気がとても良いです。", BleuTokenizer::characters},
                                          {"วันนี้อากาศดีมาก", BleuTokenizer::characters},
                                          {"", BleuTokenizer::mteval_13a}}) {
    ScriptCounter counter;
    counter.add(target);
    EXPECT_EQ(counter.choice(), tokenizer) << target;
  }
}

TEST(TextScores, AnExactMatchOverlooksOnlyTheKindAndAmountOfSpace) {
  EXPECT_EQ(score_of({{" a  b", "a\tb "}, {"ab", "a b"}, {"A", "a"}, {"a", "a"}}).exact_match, 0.5);
}

}  // namespace
}  // namespace flowtrain::test
