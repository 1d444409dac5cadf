#include "nodes/training/text_scores.h"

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

TEST(TextScores, AnExactMatchOverlooksOnlyTheKindAndAmountOfSpace) {
  EXPECT_EQ(score_of({{" a  b", "a\tb "}, {"ab", "a b"}, {"A", "a"}, {"a", "a"}}).exact_match, 0.5);
}

}  // namespace
}  // namespace flowtrain::test
