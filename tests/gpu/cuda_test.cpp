// The CUDA back end against the CPU's. ctest runs these on the emulated device, and tools/gpu-check on a real one.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include <set>
#include "gpu/check/compare.h"
#include "gpu/cpu/cpu_backend.h"
#include "gpu/devices/cuda_loader.h"
#include "tests/gpu/tiny_model.h"

namespace flowtrain::gpu {
namespace {

struct Paths {
  const char* name;
  DType type;
  FastPaths fast;
};

class Cuda : public testing::TestWithParam<Paths> {
 protected:
  void SetUp() override {
    if (GetParam().type == DType::bf16 && cuda_plugin().gpus().at(0).capability < 80)
      GTEST_SKIP() << "this GPU has no bf16";
  }

  static std::unique_ptr<Backend> open() {
    const auto notice = [](const std::string& text) { std::cout << text << "\n"; };
    return cuda_plugin().open({.type = GetParam().type,
                               .fast = GetParam().fast,
                               .cudnn_min_length = 1,
                               .notice = notice,
                               .widening_bytes = 1});
  }
};

void expect_as_on_the_cpu(const std::vector<Comparison>& comparisons, Backend& gpu) {
  const auto cpu = make_cpu_backend(1);
  double largest = 0;
  for (const Comparison& comparison : comparisons) {
    ASSERT_NO_THROW(largest = std::max(largest, compare(comparison, gpu, *cpu))) << comparison.name;
  }
  std::cout << "The largest relative error is " << largest << "\n";
}

bool has_products(const Comparison& comparison) {
  return comparison.op.starts_with("linear") ||
         std::set<std::string>{"lstm", "gru", "char_cnn", "sampled_xent"}.contains(comparison.op);
}

/// The kernels that `linear` and `linear_xent` run beside their products.
std::vector<HostTensor> kernels_beside_products(Backend& backend) {
  Arena arena(backend);
  Tape tape(backend, arena, {});
  Operands make(tape, {});
  std::vector<HostTensor> results;
  const auto keep = [&](const char* name, const Tensor& t) {
    results.push_back({name, {}, download_floats(backend, t)});
  };
  for (const int64_t cols : {264, 4099}) {
    for (const Activation activation : {Activation::none, Activation::relu, Activation::gelu}) {
      const Tensor d_out = make.value(37, cols)->data;
      const Tensor d_bias = make.vector(cols).gradient;
      backend.bias_activation_backward({d_out, activation, make.value(37, cols)->data, {d_bias}});
      keep("d_out", d_out);
      keep("d_bias", d_bias);
    }
    const Tensor logits = make.value(5, cols)->data;
    const Loss loss = make.loss(5, cols, 0.1F);
    backend.xent({logits, loss.targets, loss.smoothing, loss.scale, loss.totals});
    keep("the logits' gradient", logits);
  }
  return results;
}

// With the plain paths this calls no library, so that compute-sanitizer's racecheck can follow all of it.
TEST_P(Cuda, OpTableWithoutProductsMatchesTheCpu) {
  std::vector<Comparison> comparisons = all_comparisons();
  std::erase_if(comparisons, has_products);
  comparisons.push_back({.name = "the kernels beside products", .compute = kernels_beside_products});
  expect_as_on_the_cpu(comparisons, *open());
}

TEST_P(Cuda, OpTableOfProductsMatchesTheCpu) {
  std::vector<Comparison> comparisons = all_comparisons();
  std::erase_if(comparisons, std::not_fn(has_products));
  expect_as_on_the_cpu(comparisons, *open());
}

TEST_P(Cuda, ModelsFollowTheCpuAndRepeatTheirBits) {
  for (Replica::Options options : all_tiny_models()) {
    if (GetParam().fast.cudnn && options.model.recurrent()) continue;
    if (GetParam().fast.cudnn) options.model.attention_dropout = 0;  // Or cuDNN would decline.
    Replica cpu(make_cpu_backend(1), options);
    Replica gpu(open(), options);
    Replica resumed(open(), options);
    for (Replica* replica : {&cpu, &gpu, &resumed}) ASSERT_TRUE(replica->try_micro_tokens(40, tiny_length));
    const double tolerance = GetParam().type == DType::bf16 ? 2e-2 : 1e-4;
    for (int step = 0; step < 4; ++step) {
      TokenBatch batch = random_batch(options.model, 4, step);
      batch.lanes = options.model.recurrent() ? 4 : 0;
      batch.continues = step > 0;
      if (step == 2) {
        Snapshot snapshot = gpu.snapshot();
        std::ranges::move(gpu.carried(), std::back_inserter(snapshot.optimizer));
        resumed.restore(snapshot);
      }
      if (step >= 2) train(resumed, batch, step);
      const StepOutcome wanted = train(cpu, batch, step);
      const StepOutcome got = train(gpu, batch, step);
      EXPECT_NEAR(got.totals.loss / wanted.totals.loss, 1, tolerance);
      EXPECT_NEAR(got.update.gradient_norm / wanted.update.gradient_norm, 1, 2 * tolerance);
    }
    EXPECT_EQ(weights_of(resumed), weights_of(gpu));
  }
}

TEST_P(Cuda, SearchesAsTheCpuDoes) {
  for (Replica::Options options : tiny_models()) {
    options.model.tie_embeddings = false;  // Or each token would mostly predict itself.
    Replica cpu(make_cpu_backend(1), options);
    options.trains = options.model.lora.rank > 0;  // A snapshot lacks the frozen weights, which the seed then gives.
    Replica gpu(open(), options);
    gpu.load_weights(cpu.snapshot().weights);
    const std::vector<SearchRequest> requests = random_requests(options.model, 2, 4);
    for (const SearchOptions& search : {SearchOptions{tiny_end}, SearchOptions{tiny_end, 2},
                                        SearchOptions{.end_token = tiny_end, .temperature = 0.05F, .top_p = 0.9F}}) {
      const auto wanted = best_tokens(cpu, requests, search);
      const auto got = best_tokens(gpu, requests, search);
      if (GetParam().type == DType::f32) {
        EXPECT_EQ(got, wanted);
        continue;
      }
      // Rounding may decide between near ties, but the choice must be about as good. Chance is 1 nat a token worse.
      for (size_t i = 0; i < requests.size(); ++i) {
        const auto per_token = [&](const std::vector<int32_t>& result) {
          const std::vector<int32_t> tokens = ended(result, requests[i]);
          return score(cpu, requests[i], tokens).nll / static_cast<double>(tokens.size());
        };
        EXPECT_NEAR(per_token(got[i]), per_token(wanted[i]), 0.3);
      }
    }
  }
}

TEST_P(Cuda, EvaluatesCompletionsByTheAverageAndTrainsOnUndisturbed) {
  Replica::Options options = tiny_models()[2];
  options.model.layers = 1;
  Replica cpu(make_cpu_backend(1), options);
  Replica gpu(open(), options);
  Replica unbroken(open(), options);
  TokenBatch batch = random_batch(options.model, 2, 1);
  batch.unscored = {0, static_cast<int32_t>(batch.target.length(1) / 2)};
  for (int step = 0; step < 2; ++step) {
    for (Replica* replica : {&cpu, &gpu, &unbroken}) train(*replica, batch, step);
    EXPECT_NEAR(gpu.evaluate(batch, {0, 2}).nll / cpu.evaluate(batch, {0, 2}).nll, 1,
                GetParam().type == DType::bf16 ? 2e-2 : 1e-4);
  }
  EXPECT_EQ(weights_of(gpu), weights_of(unbroken));
}

TEST_P(Cuda, UploadsArriveWholeAndInOrder) {
  const auto gpu = open();
  // Each is larger than a staging buffer, and goes where the one before it is still to be read from.
  constexpr int64_t count = 2'500'000;
  const DeviceBuffer target(*gpu, DType::i32, count);
  std::vector<Backend::Download> downloads;
  std::vector<int32_t> values(count);
  for (int32_t round = 0; round < 3; ++round) {
    std::iota(values.begin(), values.end(), round);
    gpu->upload(target.tensor(), values.data());
    downloads.push_back(gpu->download_later(target.tensor()));
  }
  std::vector<int32_t> got(count);
  for (int32_t round = 0; round < 3; ++round) {
    std::iota(values.begin(), values.end(), round);
    downloads[round](got.data());
    EXPECT_TRUE(got == values) << round;
  }
}

TEST_P(Cuda, CountsATargetAsCorrectOnlyWhenItIsTheFirstLargestLogit) {
  const auto gpu = open();
  constexpr int64_t columns = 19;
  const std::vector<int32_t> targets{3, 17, 5, 18};
  std::vector<float> values(4 * columns);
  for (const int64_t at : {3L, 17L, columns + 3, columns + 17, 2 * columns + 6, 3 * columns + 18}) values[at] = 2;
  Arena arena(*gpu);
  Tape tape(*gpu, arena, {});
  const Tensor logits = tape.result(4, columns, 0)->data;
  upload_floats(*gpu, logits, values);
  const DeviceBuffer totals(*gpu, DType::f64, 3);
  gpu->xent({.logits = logits, .targets = tape.upload(targets), .totals = totals.tensor()});
  LossTotals got;
  gpu->download(&got, totals.tensor());
  EXPECT_EQ(got.correct, 2);
}

TEST_P(Cuda, AttentionIgnoresWhatLiesPastItsRows) {
  const auto gpu = open();
  Arena arena(*gpu);
  Tape tape(*gpu, arena, {});
  constexpr int64_t rows = 170;
  const auto before_nans = [&](int64_t cols) {
    std::vector<float> values = random_floats(Random(cols, "values"), rows * cols);
    values.resize(3 * rows * cols, NAN);
    const Tensor tensor = tape.result(3 * rows, cols, 0)->data;
    upload_floats(*gpu, tensor, values);
    return tensor.row_range(0, rows);
  };
  const Sequences sequences = Operands(tape, {}).sequences({140, 7, 23});
  for (const bool causal : {false, true}) {
    const Tensor statistics = arena.take(DType::f32, 1, 3 * rows);
    upload_floats(*gpu, statistics, std::vector<float>(statistics.cols, NAN));
    const AttentionBackwardArgs args{{before_nans(64),
                                      before_nans(64),
                                      before_nans(64),
                                      sequences,
                                      sequences,
                                      1,
                                      causal,
                                      {},
                                      before_nans(64),
                                      statistics},
                                     before_nans(64),
                                     before_nans(64),
                                     before_nans(64),
                                     before_nans(64)};
    gpu->attention(args.forward);
    gpu->attention_backward(args);
    for (const Tensor& written : {args.forward.out, args.d_q, args.d_k, args.d_v}) {
      const std::vector<float> values = download_floats(*gpu, written.row_range(0, 3 * rows));
      EXPECT_EQ(std::ranges::find_if(values, [](float x) { return std::isnan(x); }) - values.begin(), rows * 64);
      EXPECT_EQ(std::ranges::count_if(values, [](float x) { return std::isnan(x); }), 2 * rows * 64);
    }
  }
}

TEST_P(Cuda, AnErrorNamesTheOpAndItsShapes) {
  const auto gpu = open();
  Arena arena(*gpu);
  Tape tape(*gpu, arena, {});
  Operands make(tape, {});
  Value qkv = make.value(2, 900);
  const Sequences sequences = make.sequences({2});
  try {
    attention(tape, qkv, qkv, {.queries = sequences, .keys = sequences});
    FAIL();
  } catch (const std::runtime_error& error) {
    EXPECT_STREQ(
        error.what(),
        "cuda:0: attention [2, 300] [2, 300]: on a GPU, a head may have at most 256 channels in bf16, or 192 in fp32");
  }
}

INSTANTIATE_TEST_SUITE_P(Device, Cuda,
                         testing::Values(Paths{"fp32_plain", DType::f32, {}}, Paths{"bf16_plain", DType::bf16, {}},
                                         Paths{"fp32_fast", DType::f32, {.upload_stream = true, .cublaslt = true}},
                                         Paths{"bf16_fast", DType::bf16, {.upload_stream = true, .cublaslt = true}},
                                         Paths{"bf16_cudnn", DType::bf16, {.cudnn = true}}),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace flowtrain::gpu
