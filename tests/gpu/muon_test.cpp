// Muon against its published formulas, computed plainly in double precision.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "gpu/check/compare.h"
#include "gpu/cpu/cpu_backend.h"
#include "tests/gpu/tiny_model.h"

namespace flowtrain::gpu {
namespace {

using Rows = std::vector<std::vector<double>>;

Rows transposed(const Rows& matrix) {
  Rows result(matrix[0].size());
  for (const std::vector<double>& row : matrix) {
    for (size_t column = 0; column < row.size(); ++column) result[column].push_back(row[column]);
  }
  return result;
}

/// keep * base + factor * left · rightᵀ
Rows plus_product(double keep, Rows base, double factor, const Rows& left, const Rows& right) {
  for (size_t row = 0; row < left.size(); ++row) {
    base[row].resize(right.size());
    for (size_t column = 0; column < right.size(); ++column) {
      const double product = std::inner_product(left[row].begin(), left[row].end(), right[column].begin(), 0.0);
      base[row][column] = keep * base[row][column] + factor * product;
    }
  }
  return base;
}

std::vector<double> plain_direction(std::span<const double> values, int64_t cols) {
  const double norm = std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
  Rows x(values.size() / cols);
  for (size_t place = 0; place < values.size(); ++place) x[place / cols].push_back(values[place] / norm);
  const double ratio = static_cast<double>(x.size()) / static_cast<double>(cols);
  if (ratio > 1) x = transposed(x);
  for (int iteration = 0; iteration < 5; ++iteration) {
    const Rows gram = plus_product(0, Rows(x.size()), 1, x, x);
    x = plus_product(3.4445, x, 1, plus_product(-4.7750, gram, 2.0315, gram, gram), transposed(x));
  }
  std::vector<double> direction;
  for (const std::vector<double>& row : ratio > 1 ? transposed(x) : x) {
    for (const double value : row) direction.push_back(value * std::sqrt(std::max(1.0, ratio)));
  }
  return direction;
}

TEST(Muon, TwoStepsFollowThePublishedFormulasForEachPartOfAFusedMatrix) {
  constexpr int64_t cols = 136;  // Wide enough for two bands of the Gram matrix.
  const std::vector<int64_t> parts{150, 136, 9};
  const auto cpu = make_cpu_backend(2);
  Parameters parameters;
  Parameter& fused = parameters.matrix("fused", 295, cols, Parameter::Role::hidden);
  fused.parts = parts;
  parameters.allocate(*cpu);
  parameters.initialize({.kind = Init::Kind::normal, .scale = 0.02}, 1);
  Optimizer optimizer(*cpu, parameters, {.kind = OptimizerConfig::Kind::muon, .weight_decay = 0.1, .clip = 3});
  std::vector<double> mean(fused.rows * cols);
  for (const float size : {1.0F, 0.01F}) {
    const std::vector<float> before = download_floats(*cpu, fused.weight);
    const std::vector<float> gradient = random_floats(Random(size < 1 ? 1 : 2, "gradient"), std::ssize(mean), size);
    upload_floats(*cpu, Tape::gradient_for(fused).tensor, gradient);
    optimizer.update(0.02);
    parameters.forget_gradients();

    const double clipped =
        std::min(1.0, 3 / std::sqrt(std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0)));
    std::vector<double> nesterov(mean.size());
    for (size_t place = 0; place < mean.size(); ++place) {
      mean[place] = 0.95 * mean[place] + 0.05 * clipped * gradient[place];
      nesterov[place] = 0.05 * clipped * gradient[place] + 0.95 * mean[place];
    }
    std::vector<float> wanted;
    for (const int64_t rows : parts) {
      for (const double value : plain_direction(std::span(nesterov).subspan(wanted.size(), rows * cols), cols))
        wanted.push_back(static_cast<float>(-0.02 * (0.1 * before[wanted.size()] + value)));
    }
    std::vector<float> moved = download_floats(*cpu, fused.weight);
    std::ranges::transform(moved, before, moved.begin(), std::minus());
    EXPECT_LT(relative_error(moved, wanted), 1e-4);
  }
}

TEST(Muon, TakesQueriesKeysAndValuesApartAndLeavesTheRestToAdamW) {
  Replica::Options options = tiny_models()[1];
  options.optimizer = {.kind = OptimizerConfig::Kind::adamw};
  Replica adamw(make_cpu_backend(1), options);
  options.optimizer.kind = OptimizerConfig::Kind::muon;
  Replica muon(make_cpu_backend(1), options);
  for (Replica* replica : {&adamw, &muon}) train(*replica, random_batch(options.model, 4, 1), 0);
  const Snapshot snapshot = muon.snapshot();
  int64_t values = 0;
  for (const std::vector<HostTensor>* tensors : {&snapshot.weights, &snapshot.optimizer})
    values += std::ssize(joined(*tensors));
  EXPECT_EQ(values, muon.snapshot_values());
  for (const Parameter& parameter : muon.parameters().all()) {
    const bool is_hidden = parameter.name.find(".layers.") != std::string::npos && parameter.rows > 1;
    EXPECT_EQ(joined(snapshot.weights, parameter.name) != joined(adamw.snapshot().weights, parameter.name), is_hidden)
        << parameter.name;
    EXPECT_EQ(joined(snapshot.optimizer, "variance." + parameter.name).empty(), is_hidden) << parameter.name;
    if (parameter.name.ends_with("qkv.weight")) {
      EXPECT_EQ(parameter.parts, std::vector<int64_t>(3, options.model.dim));
    }
  }
}

}  // namespace
}  // namespace flowtrain::gpu
