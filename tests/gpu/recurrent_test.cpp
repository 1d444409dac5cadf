#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "gpu/check/compare.h"
#include "gpu/cpu/cpu_backend.h"
#include "gpu/ops/sampled_xent.h"
#include "gpu/ops/spelling.h"
#include "tests/gpu/tiny_model.h"

namespace flowtrain::gpu {
namespace {

TEST(Recurrent, ALaneReadInStretchesScoresAsItDoesWhole) {
  for (const Replica::Options& options : tiny_models()) {
    if (!options.model.recurrent()) continue;
    Replica replica(make_cpu_backend(1), options);
    const TokenBatch whole = random_batch(options.model, 1, 5);
    const std::span<const int32_t> text = whole.target[0];
    ASSERT_GT(text.size(), 3);
    const auto in_stretches = [&](bool continues) {
      double nll = 0;
      for (size_t first = 0; first < text.size(); first += 3) {
        TokenBatch batch{.starts = {first == 0 ? whole.starts[0] : text[first - 1]},
                         .lanes = 1,
                         .continues = continues && first > 0};
        batch.target.add(text.subspan(first, std::min<size_t>(3, text.size() - first)));
        nll += replica.evaluate(batch, {0, 1}).nll;
      }
      return nll;
    };
    const double wanted = replica.evaluate(whole, {0, 1}).nll;
    EXPECT_NEAR(in_stretches(true), wanted, 1e-5);
    EXPECT_GT(std::abs(in_stretches(false) - wanted), 1e-3);
  }
}

TEST(Recurrent, EachSequencesLogProbabilityIsItsScoreAlone) {
  for (const Replica::Options& options : all_tiny_models()) {
    Replica replica(make_cpu_backend(1), options);
    ASSERT_TRUE(replica.try_micro_tokens(30, tiny_length));
    const TokenBatch batch = random_batch(options.model, 7, 1);
    const std::vector<double> sums = replica.log_probabilities(batch);
    ASSERT_EQ(sums.size(), 7);
    for (int64_t i = 0; i < 7; ++i) EXPECT_NEAR(sums[i], -replica.evaluate(batch, {i, i + 1}).nll, 1e-4);
  }
}

TEST(Recurrent, ElmoLearnsOneBatchInBothDirectionsFromSamples) {
  Replica::Options options = tiny_elmo();
  options.optimizer = {};
  Replica replica(make_cpu_backend(2), options);
  const TokenBatch batch = random_batch(options.model, 2, 2);
  const double before = replica.evaluate(batch, {0, 2}).nll;
  for (int step = 0; step < 500; ++step) train(replica, batch, step);
  EXPECT_LT(replica.evaluate(batch, {0, 2}).nll, before / 4);  // One direction alone would not reach a half.
}

TEST(Recurrent, NegativesAreDistinctAndComeAsOftenAsTheirCorrectionsSay) {
  constexpr int rounds = 2000;
  std::vector<double> seen(200);
  std::vector<double> expected(200);
  for (int round = 0; round < rounds; ++round) {
    const Negatives negatives(30, 200, Random(round, "negatives"));
    ASSERT_EQ(std::set(negatives.tokens().begin(), negatives.tokens().end()).size(), 30);
    for (const int32_t token : negatives.tokens()) ++seen.at(token);
    for (int32_t token = 0; token < 200; ++token) expected[token] += std::exp(negatives.correction(token));
  }
  for (const int token : {0, 3, 20, 199}) EXPECT_NEAR(seen[token], expected[token], 4 * std::sqrt(expected[token]));
}

/// With more windows than are held at once.
TEST(Recurrent, TheCharacterNetworkIsAConvolutionOverThePaddedWord) {
  const auto cpu = make_cpu_backend(2);
  Arena arena(*cpu);
  Tape tape(*cpu, arena, {});
  Operands make(tape, {});
  constexpr int64_t length = 9;
  const CharCnn network{&make.matrix(7, 2), {{&make.matrix(1, 6), &make.vector(1)}}, length, 6, true};
  const std::vector<float> table = download_floats(*cpu, network.table->weight);
  const std::vector<float> filter = download_floats(*cpu, network.filters[0].weight->weight);
  const float bias = download_floats(*cpu, network.filters[0].bias->weight)[0];
  PackedTokens words;
  std::vector<float> wanted;
  for (int word = 0; word < 4000; ++word) {
    std::vector<int32_t> characters(1 + word % length);
    for (size_t at = 0; at < characters.size(); ++at)
      characters[at] = static_cast<int32_t>(Random(word, "word").below(at, 6));
    words.add(characters);
    characters.resize(length, network.padding);
    float largest = -INFINITY;
    for (int start = 0; start + 3 <= length; ++start) {
      float sum = bias;
      for (int i = 0; i < 6; ++i) sum += filter[i] * table[characters[start + i / 2] * 2 + i % 2];
      largest = std::max(largest, sum);
    }
    wanted.push_back(std::tanh(largest));
  }
  EXPECT_LT(relative_error(download_floats(*cpu, char_cnn(tape, words, network)->data), wanted), 1e-5);
}

}  // namespace
}  // namespace flowtrain::gpu
