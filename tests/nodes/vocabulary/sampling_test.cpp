// Sampled pieces, and the words among a text's tokens.

#include <sentencepiece_processor.h>

#include "nodes/vocabulary/sentencepiece/vocabulary.h"
#include "nodes/vocabulary/token_words.h"
#include "tests/nodes/curriculum/modifier_fixture.h"

namespace flowtrain::test {
namespace {

std::vector<int32_t> drawn_ids(const Vocabulary& vocabulary, const std::string& text, float alpha, uint64_t draw) {
  PieceSampler sampler(alpha, Random(draw, "test"));
  std::vector<int32_t> ids;
  vocabulary.encode_sampled(text, Specials::text, sampler, ids);
  return ids;
}

TEST(SampledPieces, EachSplitComesAsOftenAsItsScoreToThePowerAlphaSays) {
  const std::string model = modifying::train_pieces("");
  sentencepiece::SentencePieceProcessor library;
  ASSERT_TRUE(library.LoadFromSerializedProto(model).ok());
  const std::string text = "oak fir elm";
  constexpr int draws = 20000;
  constexpr float alpha = 0.2F;
  std::map<std::vector<int32_t>, double> shares;
  const auto vocabulary = parse_sentencepiece(model);
  for (int draw = 0; draw < draws; ++draw) shares[drawn_ids(*vocabulary, text, alpha, draw)] += 1.0 / draws;

  std::map<std::vector<int32_t>, double> weights;
  double sum = 0;
  for (const std::vector<int>& ids : library.NBestEncodeAsIds(text, 1000)) {
    double score = 0;
    for (const int id : ids) score += library.GetScore(id);
    sum += weights[ids] = std::exp(alpha * score);
  }
  EXPECT_GT(shares.size(), 2);
  for (const auto& [ids, weight] : weights) EXPECT_NEAR(shares[ids], weight / sum, 0.015);
  EXPECT_EQ(shares.size(), weights.size());
}

TEST(SampledPieces, EveryDrawSpellsTheTextKeepsItsWordsAndLeavesSymbolsWhole) {
  const std::string text = "<tag> é, 猫 oak fir elm larch yew willow pine ŋ🙂";
  for (const std::string type : {"unigram", "bpe"}) {
    const auto vocabulary = parse_sentencepiece(
        modifying::train_pieces("--byte_fallback --user_defined_symbols=<tag> --model_type=" + type));
    const TokenWords finder(*vocabulary);
    std::set<std::vector<int32_t>> splits;
    for (int draw = 0; draw < 50; ++draw) {
      const std::vector<int32_t>& ids = *splits.insert(drawn_ids(*vocabulary, text, 0.05F, draw)).first;
      EXPECT_EQ(ids, drawn_ids(*vocabulary, text, 0.05F, draw));
      EXPECT_EQ(std::ranges::count(ids, vocabulary->added_tokens().named("<tag>")->id), 1);
      std::vector<TokenWords::Range> ranges;
      finder.find(ids, ranges);
      Words words;
      for (const auto& [begin, end] : ranges)
        words.push_back(vocabulary->decode(std::span(ids).subspan(begin, end - begin)));
      EXPECT_EQ(words, modifying::parts_of(text, ' '));
    }
    EXPECT_GT(splits.size(), 5) << type;
  }
}

}  // namespace
}  // namespace flowtrain::test
