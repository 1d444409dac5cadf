// The CUDA back end's tests on the emulated device, and tests of the emulation itself.

#include "tests/gpu/emulation.h"

namespace flowtrain::test {
namespace {

Outcome cuda_tests(const Sandbox& sandbox, const std::string& filter, const std::string& settings) {
  return Process({FLOWTRAIN_CUDA_TESTS, "--gtest_filter=" + filter}, emulated(settings), sandbox.path("."),
                 sandbox.path("out"), sandbox.path("err"))
      .wait();
}

testing::AssertionResult passes(const Outcome& outcome) {
  if (outcome.status == 0 && outcome.out.find("[       OK ]") != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << outcome.out << outcome.err;
}

class EmulatedPaths : public testing::TestWithParam<std::string> {};

TEST_P(EmulatedPaths, PassInBothThreadOrders) {
  if (GetParam() == "bf16_cudnn" && !has_cudnn) GTEST_SKIP() << "built without cuDNN";
  const Sandbox sandbox;
  EXPECT_TRUE(passes(cuda_tests(sandbox, "*/" + GetParam(), "order=0")));
  EXPECT_TRUE(passes(cuda_tests(sandbox, "*OpTable*/" + GetParam(), "order=1")));
}

INSTANTIATE_TEST_SUITE_P(Emulation, EmulatedPaths,
                         testing::Values("fp32_plain", "bf16_plain", "fp32_fast", "bf16_fast", "bf16_cudnn"),
                         [](const auto& test) { return test.param; });

TEST(Emulation, CudnnValidatesAndRunsEachKindOfGraph) {
  if (!has_cudnn) GTEST_SKIP() << "built without cuDNN";
  const Sandbox sandbox;
  ASSERT_TRUE(passes(cuda_tests(sandbox, "*OpTable*/bf16_cudnn", "trace=trace")));
  const Words trace = lines_of(sandbox.read("trace"));
  for (const char* event : {"validated", "ran"}) {
    for (const char* kind : {" dense causal", " dense full", " packed causal", " packed full"}) {
      for (const char* direction : {" forward", " backward"}) {
        EXPECT_THAT(trace, testing::Contains(std::string(event) + kind + direction));
      }
    }
  }
}

TEST(Emulation, OurAttentionServesPackedBatchesWhereCudnnDeclinesThem) {
  if (!has_cudnn) GTEST_SKIP() << "built without cuDNN";
  const Sandbox sandbox;
  const Outcome outcome = cuda_tests(sandbox, "*OpTable*/bf16_cudnn", "capability=80,trace=trace");
  EXPECT_TRUE(passes(outcome));
  EXPECT_TRUE(mentions(outcome.out, {"own attention", "Deterministic algorithm is not supported"}));
  EXPECT_TRUE(mentions(sandbox.read("trace"), {"ran dense causal backward"}));
  EXPECT_THAT(sandbox.read("trace"), testing::Not(testing::HasSubstr("ran packed")));
}

TEST(Emulation, Fp32FitsTheOldestGpu) {
  EXPECT_TRUE(passes(cuda_tests(Sandbox(), "*OpTable*/fp32_fast", "capability=75")));
}

struct Bug {
  std::string name;
  std::string sign;
};

class PlantedBug : public testing::TestWithParam<Bug> {};

TEST_P(PlantedBug, IsCaught) {
  const Outcome outcome = cuda_tests(Sandbox(), "*OpTable*/bf16_fast", "plant=" + GetParam().name);
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.out + outcome.err, testing::ContainsRegex(GetParam().sign));
}

INSTANTIATE_TEST_SUITE_P(Emulation, PlantedBug,
                         testing::Values(Bug{"barrier", "relative error|AddressSanitizer"},
                                         Bug{"overrun", "AddressSanitizer: use-after-poison"},
                                         Bug{"leading_dimension", "a leading dimension is at least"},
                                         Bug{"stream_wait", "relative error|AddressSanitizer"},
                                         Bug{"shared_memory", "shared memory above 48 KiB"}),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace flowtrain::test
