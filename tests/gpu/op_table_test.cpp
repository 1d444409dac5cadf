#include <gtest/gtest.h>

#include <cmath>

#include "gpu/check/compare.h"
#include "gpu/cpu/cpu_backend.h"

namespace flowtrain::gpu {
namespace {

double dot(const std::vector<float>& a, const std::vector<float>& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum;
}

/// The objective's slope along `direction` in one input, by central differences.
double slope(Backend& backend, const OpCase& op_case, size_t input, const std::vector<float>& direction, float step) {
  const auto objective = [&](float distance) {
    return run_case(backend, op_case,
                    [&](size_t nudged, std::vector<float>& values) {
                      if (nudged != input) return;
                      for (size_t i = 0; i < values.size(); ++i) values[i] += distance * direction[i];
                    })
        .objective;
  };
  return (objective(step) - objective(-step)) / (2 * step);
}

TEST(OpTable, EveryGradientMatchesFiniteDifferences) {
  const auto cpu = make_cpu_backend(2);
  for (const OpCase& op_case : op_table()) {
    const CaseResult result = run_case(*cpu, op_case);
    // A long step crosses ReLU's kink, and a short one drowns in rounding.
    const bool kinked = op_case.variant.ends_with("relu");
    for (size_t input = 0; input < result.gradients.size(); ++input) {
      const std::vector<float>& gradient = result.gradients[input].values;
      const double size = std::sqrt(dot(gradient, gradient));
      ASSERT_GT(size, 0) << op_case.name();
      for (uint64_t seed = 0; seed < 4; ++seed) {
        const std::vector<float> direction = random_floats(Random(seed, "direction"), std::ssize(gradient));
        EXPECT_NEAR(slope(*cpu, op_case, input, direction, kinked ? 2e-4F : 5e-3F), dot(gradient, direction),
                    (kinked ? 2e-2 : 2e-3) * size)
            << op_case.name() << ", input " << input;
      }
    }
  }
}

TEST(OpTable, ThreadsChangeOnlyRounding) {
  const auto one = make_cpu_backend(1);
  const auto many = make_cpu_backend(5);
  std::vector<Comparison> all = all_comparisons();
  // Large enough to be shared between threads.
  const JobShapes shapes{.vocabulary = 9001,
                         .dim = 96,
                         .heads = 3,
                         .ffn = 200,
                         .activation = Activation::gelu,
                         .length = 100,
                         .tokens = 600,
                         .has_source = true};
  std::ranges::move(comparisons(cases_for(shapes)), std::back_inserter(all));
  for (const Comparison& comparison : all) EXPECT_LT(compare(comparison, *many, *one), 1e-5) << comparison.name;
}

TEST(OpTable, ComparisonRefusesWhatIsNotFinite) {
  EXPECT_TRUE(std::isnan(relative_error({1, NAN}, {1, 2})));
  EXPECT_TRUE(std::isnan(relative_error({1, INFINITY}, {1, INFINITY})));
  EXPECT_DOUBLE_EQ(relative_error({3, 5}, {3, 4}), 0.2);
}

}  // namespace
}  // namespace flowtrain::gpu
