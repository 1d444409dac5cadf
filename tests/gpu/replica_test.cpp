#include "gpu/replica/replica.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "gpu/check/compare.h"
#include "gpu/cpu/cpu_backend.h"
#include "gpu/models/layers.h"
#include "tests/gpu/tiny_model.h"

namespace flowtrain::gpu {
namespace {

std::vector<HostTensor> gradients_of(Replica& replica) {
  std::vector<HostTensor> gradients;
  for (const Parameter* each : replica.parameters().trained())
    gradients.push_back({each->name, each->shape(), download_floats(replica.backend(), each->gradient)});
  return gradients;
}

std::vector<float> gradient_of(const Replica::Options& options, const TokenBatch& batch, int64_t micro_tokens,
                               int64_t step) {
  Replica replica(make_cpu_backend(2), options);
  EXPECT_TRUE(replica.try_micro_tokens(micro_tokens, tiny_length));
  replica.accumulate(batch, {0, batch.target.count()}, step);
  return download_floats(replica.backend(), replica.parameters().gradients());
}

TEST(Replica, MicroTokensChangeOnlyRoundingWithDropoutOn) {
  for (const Replica::Options& options : all_tiny_models()) {
    const TokenBatch batch = random_batch(options.model, 12, 1);
    const std::vector<float> whole = gradient_of(options, batch, 1000, 7);
    for (const int64_t micro_tokens : {1, 30, 64}) {
      EXPECT_LT(relative_error(gradient_of(options, batch, micro_tokens, 7), whole), 1e-5) << micro_tokens;
    }
    // So the masks matter, and the comparison would have seen them move.
    EXPECT_GT(relative_error(gradient_of(options, batch, 1000, 8), whole), 0.1);
  }
}

TEST(Replica, RecomputationChangesNoBitWithDropoutOn) {
  for (const Replica::Options& options : all_tiny_models()) {
    Replica keeping(make_cpu_backend(2), options);
    Replica recomputing(make_cpu_backend(2), options);
    ASSERT_TRUE(keeping.try_micro_tokens(64, tiny_length, false) &&
                recomputing.try_micro_tokens(64, tiny_length, true));
    for (int step = 0; step < 3; ++step) {
      const TokenBatch batch = random_batch(options.model, 12, step);
      EXPECT_EQ(train(recomputing, batch, step).totals.loss, train(keeping, batch, step).totals.loss);
    }
    EXPECT_EQ(weights_of(recomputing), weights_of(keeping));
  }
}

TEST(Replica, LearnsOneBatchByHeart) {
  for (const Replica::Options& options : tiny_models()) {
    Replica replica(make_cpu_backend(2), options);
    const TokenBatch batch = random_batch(options.model, 3, 2);
    const double before = replica.evaluate(batch, {0, 3}).nll;
    for (int step = 0; step < 150; ++step) train(replica, batch, step);
    EXPECT_LT(replica.evaluate(batch, {0, 3}).nll, before / 5);
  }
}

TEST(Replica, GoesOnFromASnapshotAsIfUnbroken) {
  for (const Replica::Options& options : all_tiny_models()) {
    Replica unbroken(make_cpu_backend(2), options);
    Replica resumed(make_cpu_backend(2), options);
    const TokenBatch batch = random_batch(options.model, 5, 3);
    train(unbroken, batch, 0);
    resumed.restore(unbroken.snapshot());
    for (Replica* replica : {&unbroken, &resumed}) train(*replica, batch, 1);
    EXPECT_EQ(weights_of(resumed), weights_of(unbroken));
  }
}

TEST(Replica, SkipsAnUpdateWhoseGradientIsNotFinite) {
  const Replica::Options options = tiny_models().front();
  Replica replica(make_cpu_backend(1), options);
  Snapshot broken = replica.snapshot();
  broken.weights.back().values[0] = NAN;
  replica.restore(broken);
  const StepOutcome outcome = train(replica, random_batch(options.model, 2, 4), 0);
  EXPECT_FALSE(std::isfinite(outcome.totals.loss));
  EXPECT_EQ(outcome.update.scale, 0);
  EXPECT_EQ(replica.snapshot().weights.front().values, broken.weights.front().values);
}

TEST(Replica, ASkippedUpdateLeavesTheOptimizerAndTheAverageAsTheyWere) {
  using Kind = OptimizerConfig::Kind;
  for (const Kind kind : {Kind::adam, Kind::adamw, Kind::sgd, Kind::adagrad}) {
    Replica::Options options = tiny_models().front();
    options.optimizer = {.kind = kind, .weight_decay = 0.1, .ema = 0.5};
    Replica replica(make_cpu_backend(2), options);
    const TokenBatch batch = random_batch(options.model, 2, 4);
    train(replica, batch, 0);
    const Snapshot before = replica.snapshot();
    replica.accumulate(batch, {0, 2}, 1);
    upload_floats(replica.backend(), replica.parameters().gradients().col_range(5, 1), std::vector{INFINITY});
    EXPECT_EQ(replica.update(0.1)().update.scale, 0);
    const Snapshot after = replica.snapshot();
    EXPECT_EQ(joined(after.weights), joined(before.weights));
    EXPECT_EQ(joined(after.optimizer), joined(before.optimizer));
    EXPECT_EQ(after.updates, 1);
  }
}

TEST(Replica, AdagradDividesByTheRootOfTheSummedSquares) {
  Replica::Options options = tiny_models().front();
  options.optimizer = {.kind = OptimizerConfig::Kind::adagrad, .epsilon = 0.01, .initial_accumulator = 1e-4};
  Replica replica(make_cpu_backend(2), options);
  std::vector<float> wanted = weights_of(replica);
  std::vector<float> sums(wanted.size(), 1e-4F);
  for (int step = 0; step < 3; ++step) {
    replica.accumulate(random_batch(options.model, 3, step), {0, 3}, step);
    const std::vector<float> gradient = joined(gradients_of(replica));
    replica.update(0.2)();
    for (size_t i = 0; i < wanted.size(); ++i) {
      sums[i] += gradient[i] * gradient[i];
      wanted[i] -= 0.2F * gradient[i] / (std::sqrt(sums[i]) + 0.01F);
    }
  }
  EXPECT_LT(relative_error(weights_of(replica), wanted), 1e-6);
  EXPECT_LT(relative_error(joined(replica.snapshot().optimizer, "sum."), sums), 1e-6);
}

TEST(Replica, TheAverageFollowsTheWeightsAndIsWhatItEvaluates) {
  Replica::Options options = tiny_models().front();
  Replica plain(make_cpu_backend(1), options);
  options.optimizer.ema = 0.3;  // The early share is the larger one for two updates.
  Replica averaging(make_cpu_backend(1), options);
  options.trains = false;
  Replica loaded(make_cpu_backend(1), options);
  const TokenBatch batch = random_batch(options.model, 3, 1);
  const std::vector<SearchRequest> requests = random_requests(options.model, 20, 8);
  std::vector<float> average = weights_of(plain);
  for (int updates = 1; updates <= 5; ++updates) {
    for (Replica* replica : {&plain, &averaging}) train(*replica, batch, updates);
    const std::vector<float> trained = weights_of(plain);
    const float share = std::max(0.7F, 9 / static_cast<float>(updates + 10));
    for (size_t i = 0; i < average.size(); ++i) average[i] += share * (trained[i] - average[i]);
    const Snapshot snapshot = averaging.snapshot();
    EXPECT_EQ(joined(snapshot.optimizer, "trained."), trained);
    EXPECT_LT(relative_error(joined(snapshot.weights), average), 1e-6);

    loaded.load_weights(snapshot.weights);
    EXPECT_EQ(averaging.search(requests, {.end_token = tiny_end}), loaded.search(requests, {.end_token = tiny_end}));
    EXPECT_EQ(averaging.evaluate(batch, {0, 3}).nll, loaded.evaluate(batch, {0, 3}).nll);
    EXPECT_NE(averaging.evaluate(batch, {0, 3}).nll, plain.evaluate(batch, {0, 3}).nll);
  }
}

TEST(Replica, RestoresTheTrainedWeightsWhenAveragingWasTurnedOnOrOff) {
  Replica::Options options = tiny_models().front();
  Replica plain(make_cpu_backend(1), options);
  options.optimizer.ema = 0.9;
  Replica averaging(make_cpu_backend(1), options);
  const TokenBatch batch = random_batch(options.model, 3, 1);
  train(averaging, batch, 0);
  plain.restore(averaging.snapshot());
  EXPECT_EQ(weights_of(plain), joined(averaging.snapshot().optimizer, "trained."));

  train(plain, batch, 1);
  averaging.restore(plain.snapshot());
  EXPECT_EQ(weights_of(averaging), weights_of(plain));
  EXPECT_EQ(joined(averaging.snapshot().optimizer, "trained."), weights_of(plain));

  train(plain, batch, 2);
  averaging.load_weights(plain.snapshot().weights);
  EXPECT_EQ(weights_of(averaging), weights_of(plain));
  EXPECT_EQ(joined(averaging.snapshot().optimizer, "trained."), weights_of(plain));
}

TEST(Replica, OneThatDoesNotTrainHasNoGradients) {
  Replica::Options options = tiny_models().front();
  options.trains = false;
  Replica replica(make_cpu_backend(1), options);
  EXPECT_FALSE(replica.parameters().gradients());
  EXPECT_TRUE(replica.try_micro_tokens(100, tiny_length));
  EXPECT_THROW(train(replica, random_batch(options.model, 1, 1), 0), std::logic_error);
}

TEST(Replica, NormalizingBySequencesScalesTheGradient) {
  Replica::Options options = tiny_models().front();
  const TokenBatch batch = random_batch(options.model, 12, 1);
  std::vector<float> wanted = gradient_of(options, batch, 1000, 0);
  for (float& value : wanted) value *= static_cast<float>(batch.target_tokens()) / 12;
  options.normalize_by_sequences = true;
  EXPECT_LT(relative_error(gradient_of(options, batch, 30, 0), wanted), 1e-5);
}

TEST(Replica, APromptIsReadButNotScored) {
  for (Replica::Options options : tiny_models()) {
    options.model.dropout = options.model.attention_dropout = options.model.lora.dropout = 0;
    options.normalize_by_sequences = true;  // So that the three batches have one divisor.
    options.guided_alignment = 0;           // Only a translation has links, and it has no prompt.
    const TokenBatch whole = random_batch(options.model, 6, 5);
    TokenBatch prompts{.source = whole.source, .starts = whole.starts};
    TokenBatch completions = whole;
    for (int64_t i = 0; i < 6; ++i) {
      const int64_t length = i == 2 ? whole.target.length(i) : (whole.target.length(i) + 1) / 2;
      prompts.target.add(whole.target[i].first(length));
      completions.unscored.push_back(static_cast<int32_t>(length));
    }
    EXPECT_EQ(completions.target_tokens(), whole.target_tokens() - prompts.target_tokens());

    Replica replica(make_cpu_backend(1), options);
    EXPECT_NEAR(replica.evaluate(completions, {0, 6}).nll,
                replica.evaluate(whole, {0, 6}).nll - replica.evaluate(prompts, {0, 6}).nll, 1e-3);
    std::vector<float> wanted = gradient_of(options, whole, 1000, 0);
    std::ranges::transform(wanted, gradient_of(options, prompts, 1000, 0), wanted.begin(), std::minus());
    for (const int64_t micro_tokens : {1, 1000}) {
      EXPECT_LT(relative_error(gradient_of(options, completions, micro_tokens, 0), wanted), 1e-5);
    }
  }
}

TEST(Replica, TheWholeModelsGradientMatchesFiniteDifferences) {
  for (Replica::Options options : tiny_models()) {
    if (options.model.activation == Activation::relu && !options.model.recurrent())
      continue;  // A step would cross its kinks.
    options.model.dropout = options.model.attention_dropout = options.model.lora.dropout = 0;
    options.normalize_by_sequences = true;
    Replica replica(make_cpu_backend(1), options);
    const TokenBatch batch = random_batch(options.model, 2, 3);
    if (options.model.lora.rank > 0) train(replica, batch, 0);  // Until then, half of each adapter has no gradient.
    replica.accumulate(batch, {0, 2}, 0);
    const std::vector<HostTensor> gradients = gradients_of(replica);
    replica.update(0)();
    const std::vector<HostTensor> weights = replica.snapshot().weights;
    for (size_t which = 0; which < weights.size(); ++which) {
      // Along the gradient itself, the slope is its norm.
      const std::vector<float>& gradient = gradients[which].values;
      const float norm = std::sqrt(std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0F));
      const auto loss_at = [&](float distance) {
        std::vector<HostTensor> moved = weights;
        for (size_t i = 0; i < gradient.size(); ++i) moved[which].values[i] += distance * gradient[i] / norm;
        replica.load_weights(moved);
        if (options.guided_alignment == 0) return replica.evaluate(batch, {0, 2}).nll / 2;
        replica.accumulate(batch, {0, 2}, 0);  // Only training has the loss on the links.
        return replica.update(0)().totals.loss / 2;
      };
      EXPECT_NEAR((loss_at(0.01F) - loss_at(-0.01F)) / 0.02 / norm, 1, 0.01) << weights[which].name;
    }
  }
}

TEST(Replica, AModelOfLlamasShapeHasNoBiasAndFusesItsMatrices) {
  const Replica replica(make_cpu_backend(1), tiny_models()[2]);
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const HostTensor& tensor : replica.snapshot().weights) {
    if (!tensor.name.starts_with("decoder.layers.1.")) shapes[tensor.name] = tensor.shape;
  }
  const decltype(shapes) wanted{{"embedding.weight", {29, 32}},
                                {"decoder.layers.0.self_attention.norm.weight", {32}},
                                {"decoder.layers.0.self_attention.qkv.weight", {64, 32}},
                                {"decoder.layers.0.self_attention.out.weight", {32, 32}},
                                {"decoder.layers.0.feed_forward.norm.weight", {32}},
                                {"decoder.layers.0.feed_forward.up.weight", {80, 32}},
                                {"decoder.layers.0.feed_forward.down.weight", {32, 40}},
                                {"decoder.norm.weight", {32}}};
  EXPECT_EQ(shapes, wanted);
}

TEST(RotaryFrequencies, ScalingSlowsTheSlowPairsAndBlendsThoseBetween) {
  ModelConfig config{.dim = 8, .heads = 1, .positions = ModelConfig::Positions::rotary};
  EXPECT_LT(relative_error(rotary_frequencies(config), {1, 0.1F, 0.01F, 0.001F}), 1e-7);
  // In 1,257 tokens the pairs turn 200, 20, 2.0006 and 0.2 times.
  config.rotary_scaling = {.factor = 8, .low_freq_factor = 1, .high_freq_factor = 4, .original_length = 1257};
  const std::vector<float> scaled = rotary_frequencies(config);
  EXPECT_FLOAT_EQ(scaled[1], 0.1F);
  EXPECT_NEAR(scaled[2], 0.01 / 3 + 0.01 / 8 * 2 / 3, 3e-6);
  EXPECT_FLOAT_EQ(scaled[3], 0.001F / 8);
}

TEST(Replica, NoStepAllocatesOnceTheWorstBatchWasTried) {
  for (const Replica::Options& options : tiny_models()) {
    Replica replica(make_cpu_backend(1), options);
    ASSERT_TRUE(replica.try_micro_tokens(100, tiny_length));
    const int64_t bytes = replica.activation_bytes();
    for (int step = 0; step < 20; ++step) train(replica, random_batch(options.model, 1 + step, step), step);
    EXPECT_EQ(replica.activation_bytes(), bytes);
  }
}

}  // namespace
}  // namespace flowtrain::gpu
