#include "gpu/replica.h"

#include <gtest/gtest.h>

#include <cmath>

#include "gpu/check/compare.h"
#include "gpu/cpu/cpu_backend.h"
#include "tests/gpu/tiny_model.h"

namespace flowtrain::gpu {
namespace {

std::vector<float> gradient_of(const Replica::Options& options, const TokenBatch& batch, int64_t micro_tokens,
                               int64_t step) {
  Replica replica(make_cpu_backend(2), options);
  EXPECT_TRUE(replica.try_micro_tokens(micro_tokens, tiny_length));
  replica.accumulate(batch, {0, batch.target.count()}, step);
  return download_floats(replica.backend(), replica.parameters().gradients());
}

TEST(Replica, MicroTokensChangeOnlyRoundingWithDropoutOn) {
  for (const Replica::Options& options : tiny_models()) {
    const TokenBatch batch = random_batch(options.model, 12, 1);
    const std::vector<float> whole = gradient_of(options, batch, 1000, 7);
    for (const int64_t micro_tokens : {1, 30, 64}) {
      EXPECT_LT(relative_error(gradient_of(options, batch, micro_tokens, 7), whole), 1e-5) << micro_tokens;
    }
    // So the masks matter, and the comparison would have seen them move.
    EXPECT_GT(relative_error(gradient_of(options, batch, 1000, 8), whole), 0.1);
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
  for (const Replica::Options& options : tiny_models()) {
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
