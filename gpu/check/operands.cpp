#include "gpu/check/operands.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace flowtrain::gpu {
namespace {

constexpr uint32_t bf16_bits = 0xffff0000;
constexpr Random root(1, "operands");

}  // namespace

std::vector<float> random_floats(const Random& random, int64_t count, float scale) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) {
    const auto value = static_cast<float>((2 * random.uniform(i) - 1) * scale);
    values[i] = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & bf16_bits);
  }
  return values;
}

std::vector<float> Operands::next_values(int64_t count, float scale, Grid grid) {
  std::vector<float> values = random_floats(root.fork(inputs_.size()), count, std::max(scale, grid.step));
  if (grid.step != 0) {
    for (float& value : values) value = std::round(value / grid.step) * grid.step + grid.offset;
  }
  if (nudge_) nudge_(inputs_.size(), values);
  return values;
}

Value Operands::value(int64_t rows, int64_t cols, Grid grid) {
  constexpr int64_t first_row = 1000;  // As in a later micro-batch.
  Value value = tape_.result(rows, cols, first_row);
  upload_floats(tape_.backend(), value->data, next_values(rows * cols, 2, grid));
  inputs_.push_back({.value = value});
  return value;
}

Parameter& Operands::matrix(int64_t rows, int64_t cols, Grid grid) {
  return load(parameters_.emplace_back().matrix("", rows, cols), 2 / std::sqrt(static_cast<float>(cols)), grid);
}

Parameter& Operands::vector(int64_t size, Grid grid) {
  return load(parameters_.emplace_back().bias("", size), 1, grid);
}

Parameter& Operands::frozen(int64_t rows, int64_t cols, DType type) {
  Parameters& own = parameters_.emplace_back();
  Parameter& matrix = own.matrix("", rows, cols, Parameter::Role::hidden);
  own.freeze(type, false);
  own.allocate(tape_.backend());
  const float scale = 2 / std::sqrt(static_cast<float>(cols));
  own.load({{"", {rows, cols}, random_floats(root.fork("frozen").fork(constants_++), rows * cols, scale)}});
  return matrix;
}

Parameter& Operands::load(Parameter& declared, float scale, Grid grid) {
  parameters_.back().allocate(tape_.backend());
  upload_floats(tape_.backend(), declared.weight, next_values(declared.rows * declared.cols, scale, grid));
  // A first write must assign, not add to what an earlier step left.
  upload_floats(tape_.backend(), declared.gradient, std::vector<float>(declared.rows * declared.cols, NAN));
  inputs_.push_back({.parameter = &declared});
  return declared;
}

Tensor Operands::constant(int64_t rows, int64_t cols, DType type) {
  const Tensor tensor = tape_.arena().take(type, rows, cols);
  upload_floats(tape_.backend(), tensor, random_floats(root.fork("constant").fork(constants_++), rows * cols, 2));
  return tensor;
}

Sequences Operands::sequences(const std::vector<int32_t>& lengths) {
  std::vector<int32_t> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return {tape_.upload(offsets), std::ranges::max(lengths)};
}

Tensor Operands::ids(int64_t count, int64_t vocabulary) {
  std::vector<int32_t> ids(count);
  const Random random = root.fork("ids").fork(count);
  for (int64_t i = 0; i < count; ++i) ids[i] = static_cast<int32_t>(std::pow(random.uniform(i), 3) * vocabulary);
  ids.back() = static_cast<int32_t>(vocabulary - 1);
  return tape_.upload(ids);
}

Tokens Operands::tokens(const std::vector<int32_t>& lengths, int64_t vocabulary) {
  std::vector<int32_t> positions;
  for (const int32_t length : lengths) {
    for (int32_t position = 0; position < length; ++position) positions.push_back(position);
  }
  return {ids(std::ssize(positions), vocabulary), tape_.upload(positions), sequences(lengths)};
}

Loss Operands::loss(int64_t rows, int64_t vocabulary, float smoothing) {
  totals_ = DeviceBuffer(tape_.backend(), DType::f64, sizeof(LossTotals) / sizeof(double));
  return {.targets = ids(rows, vocabulary), .smoothing = smoothing, .scale = loss_scale, .totals = totals_.tensor()};
}

std::vector<HostTensor> Operands::gradients() const {
  std::vector<HostTensor> gradients;
  for (const Input& input : inputs_) {
    const Tensor& gradient = input.value != nullptr ? input.value->gradient : input.parameter->gradient;
    gradients.push_back({"the gradient of input " + std::to_string(gradients.size()),
                         {gradient.rows, gradient.cols},
                         download_floats(tape_.backend(), gradient)});
  }
  return gradients;
}

LossTotals Operands::totals() const {
  LossTotals totals;
  if (totals_.tensor()) tape_.backend().download(&totals, totals_.tensor());
  return totals;
}

}  // namespace flowtrain::gpu
