// NCCL over all the GPUs that there are, which may be one.

#include <gtest/gtest.h>

#include "gpu/check/compare.h"
#include "gpu/cpu/cpu_backend.h"
#include "gpu/devices/cuda_loader.h"
#include "nodes/replicas/side_by_side.h"
#include "tests/gpu/tiny_model.h"

namespace flowtrain::gpu {
namespace {

TEST(Nccl, BucketsSummedBesideTheBackwardPassGiveTheWholeBatchsStep) {
  const auto gpus = static_cast<int>(cuda_plugin().gpus().size());
  using Kind = OptimizerConfig::Kind;
  for (auto [options, kind] :
       {std::pair(tiny_models()[0], Kind::sgd), {tiny_elmo(), Kind::sgd}, {tiny_models()[2], Kind::muon}}) {
    options.optimizer = {.kind = kind, .clip = 1, .adamw_share = 0, .vector_share = 0};
    Replica whole(make_cpu_backend(1), options);
    const std::vector batches{random_batch(options.model, 5, 1), random_batch(options.model, 1, 2)};
    std::vector<StepOutcome> wanted;
    wanted.reserve(batches.size());
    for (const TokenBatch& batch : batches) wanted.push_back(train(whole, batch, std::ssize(wanted)));

    const std::string id = cuda_plugin().new_nccl_id();
    std::vector<std::unique_ptr<Replica>> replicas(gpus);
    std::vector<std::vector<float>> weights(gpus);
    side_by_side(gpus, [&](size_t index) {
      const auto gpu = static_cast<int>(index);
      Replica& replica = *(replicas[gpu] = std::make_unique<Replica>(cuda_plugin().open({.device = gpu}), options));
      replica.connect(cuda_plugin().join_nccl(replica.backend(), {id, gpu, gpus, 60, gpus}), {gpu, gpus}, 1 << 10);
      ASSERT_TRUE(replica.try_micro_tokens(tiny_length, tiny_length));
      for (int64_t step = 0; step < std::ssize(batches); ++step) {
        replica.accumulate(batches[step], share_of(batches[step], gpu, gpus), step);
        const StepOutcome got = replica.update(5e-3)();
        EXPECT_NEAR(got.totals.loss / wanted[step].totals.loss, 1, 1e-4);
        EXPECT_NEAR(got.update.gradient_norm / wanted[step].update.gradient_norm, 1, 1e-3);
      }
      weights[gpu] = weights_of(replica);
    });
    side_by_side(gpus, [&](size_t gpu) { replicas[gpu].reset(); });
    EXPECT_LT(relative_error(weights[0], weights_of(whole)), kind == Kind::sgd ? 1e-6 : 1e-5);
    EXPECT_EQ(weights.back(), weights.front());
  }
}

/// Only for the emulated device, since a real NCCL would hang or sum the wrong things.
TEST(Nccl, DISABLED_RanksThatIssueAnotherOrderFail) {
  const std::string id = cuda_plugin().new_nccl_id();
  side_by_side(2, [&](size_t index) {
    const auto gpu = static_cast<int>(index);
    const auto backend = cuda_plugin().open({.device = gpu});
    const DeviceBuffer values(*backend, DType::f32, 8);
    const auto collective = cuda_plugin().join_nccl(*backend, {id, gpu, 2, 60, 2});
    EXPECT_THROW(collective->start(values.tensor().col_range(0, gpu == 0 ? 3 : 5)), std::runtime_error);
  });
}

}  // namespace
}  // namespace flowtrain::gpu
