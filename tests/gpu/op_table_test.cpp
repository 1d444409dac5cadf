#include <gtest/gtest.h>

#include <algorithm>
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
    // A longer step would reach a kink.
    const bool kinked = op_case.op == "ssru" || op_case.variant.find("relu") != std::string::npos ||
                        op_case.variant.ends_with("clipped") || op_case.op == "char_cnn";
    for (size_t input = 0; input < result.gradients.size(); ++input) {
      const std::vector<float>& gradient = result.gradients[input].values;
      const double size = std::sqrt(dot(gradient, gradient));
      ASSERT_GT(size, 0) << op_case.name();
      for (uint64_t seed = 0; seed < 4; ++seed) {
        const std::vector<float> direction = random_floats(Random(seed, "direction"), std::ssize(gradient));
        EXPECT_NEAR(slope(*cpu, op_case, input, direction, kinked ? 1e-3F : 5e-3F), dot(gradient, direction),
                    2e-3 * size)
            << op_case.name() << ", input " << input;
      }
    }
  }
}

TEST(OpTable, NoReluCaseComesNearTheKink) {
  const auto cpu = make_cpu_backend(1);
  std::vector<OpCase> cases = op_table();
  const JobShapes wide{
      .vocabulary = 9, .dim = 2048, .heads = 16, .ffn = 512, .activation = Activation::relu, .length = 64};
  std::ranges::move(cases_for(wide), std::back_inserter(cases));
  std::erase_if(cases, [](const OpCase& op_case) { return !op_case.variant.ends_with("relu"); });
  ASSERT_EQ(cases.size(), 3);
  for (const OpCase& op_case : cases) {
    const std::vector<float> out = run_case(*cpu, op_case).outputs[0].values;
    EXPECT_NEAR(static_cast<double>(std::ranges::count(out, 0.0F)) / static_cast<double>(out.size()), 0.5, 0.15);
    EXPECT_TRUE(std::ranges::all_of(out, [](float x) { return x == 0 || std::fmod(64 * x, 2.0F) == 1; }))
        << op_case.name();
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

/// The forward values of ops, which finite differences cannot vouch for.
class Forward : public testing::Test {
 protected:
  Value row_of(const std::vector<float>& values) {
    Value value = tape.result(1, std::ssize(values), 0);
    upload_floats(*cpu, value->data, values);
    return value;
  }
  void expect_values(Value value, const std::vector<float>& wanted) const {
    EXPECT_LT(relative_error(download_floats(*cpu, value->data), wanted), 1e-6);
  }

  std::unique_ptr<Backend> cpu = make_cpu_backend(1);
  Arena arena{*cpu};
  Tape tape{*cpu, arena, {}};
};

TEST_F(Forward, RotaryPositionsPairTheHalvesOfAHead) {
  Value x = row_of({1, 0, 0, 2, 7, 7});
  rotate(tape, x, 4, tape.upload(std::vector<int32_t>{100000}), tape.upload(std::vector{1.0F, 0.25F}));
  expect_values(x, {std::cos(1e5F), -2 * std::sin(25e3F), std::sin(1e5F), 2 * std::cos(25e3F), 7, 7});
}

TEST_F(Forward, AnRmsNormKeepsTheMean) {
  Parameter gain{.weight = row_of({1, 2})->data};
  expect_values(add_norm(tape, {row_of({1, 7})}, gain, nullptr, 11).normed, {1.0F / 6, 14.0F / 6});
}

TEST_F(Forward, SwigluGatesTheSecondHalfByTheFirst) {
  Parameter weight{.rows = 4, .cols = 1, .weight = row_of({1, -2, 3, 4})->data.slice(0, 4, 1)};
  expect_values(linear(tape, row_of({1}), weight, nullptr, Activation::swiglu),
                {3 / (1 + std::exp(-1.0F)), -8 / (1 + std::exp(2.0F))});
}

TEST_F(Forward, ConsecutiveHeadsOfQueriesShareAHeadOfKeys) {
  Value qkv = row_of({0, 0, 0, 0, 0, 0, 5, 6});
  const Sequences one = Operands(tape, {}).sequences({1});
  expect_values(attention(tape, qkv, qkv, {.queries = one, .keys = one, .heads = 4, .kv_heads = 2}), {5, 5, 6, 6});
}

TEST(OpTable, ComparisonRefusesWhatIsNotFinite) {
  EXPECT_TRUE(std::isnan(relative_error({1, NAN}, {1, 2})));
  EXPECT_TRUE(std::isnan(relative_error({1, INFINITY}, {1, INFINITY})));
  EXPECT_DOUBLE_EQ(relative_error({3, 5}, {3, 4}), 0.2);
}

}  // namespace
}  // namespace flowtrain::gpu
