#include "gpu/tape/parameters.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "gpu/random.h"

namespace flowtrain::gpu {
namespace {

Tensor slice_of(const Tensor& flat, const Parameter& parameter) {
  return flat.slice(parameter.offset, parameter.rows, parameter.cols);
}

std::vector<int64_t> shape_of(const Parameter& parameter) {
  if (parameter.kind == Parameter::Kind::matrix) return {parameter.rows, parameter.cols};
  return {parameter.cols};
}

std::vector<float> first_values(const Parameter& parameter, const Init& init, const Random& random) {
  std::vector<float> values(parameter.rows * parameter.cols, parameter.first_value);
  if (parameter.kind != Parameter::Kind::matrix) return values;

  const double scale = init.kind == Init::Kind::xavier
                           ? std::sqrt(6.0 / static_cast<double>(parameter.rows + parameter.cols))
                           : init.scale;
  tbb::parallel_for(size_t{0}, values.size(), [&](size_t i) {
    const double u = random.uniform(2 * i);
    const double value =
        init.kind == Init::Kind::normal
            ? std::sqrt(-2 * std::log(1 - u)) * std::cos(2 * std::numbers::pi * random.uniform(2 * i + 1))
            : 2 * u - 1;
    values[i] = static_cast<float>(value * scale);
  });
  return values;
}

}  // namespace

Parameter& Parameters::matrix(std::string name, int64_t rows, int64_t cols) {
  return declare(std::move(name), Parameter::Kind::matrix, rows, cols);
}

Parameter& Parameters::bias(std::string name, int64_t size, float first_value) {
  Parameter& parameter = declare(std::move(name), Parameter::Kind::vector, 1, size);
  parameter.first_value = first_value;
  return parameter;
}

Parameter& Parameters::declare(std::string name, Parameter::Kind kind, int64_t rows, int64_t cols) {
  return all_.emplace_back(Parameter{.name = std::move(name), .kind = kind, .rows = rows, .cols = cols});
}

void Parameters::allocate(Backend& backend, bool with_gradients) {
  backend_ = &backend;
  int64_t end = 0;
  for (const bool matrices : {true, false}) {
    for (Parameter& parameter : all_) {
      if ((parameter.kind == Parameter::Kind::matrix) != matrices) continue;
      parameter.offset = end;
      const int64_t rows = matrices ? round_up(parameter.rows, padded_rows) : 1;
      end += round_up(rows * parameter.cols, alignment / size_of(DType::bf16));
    }
    if (matrices) matrices_end_ = end;
  }

  masters_ = DeviceBuffer(backend, DType::f32, end);
  if (with_gradients) gradients_ = DeviceBuffer(backend, DType::f32, end);
  if (backend.compute_type() != DType::f32) converted_ = DeviceBuffer(backend, backend.compute_type(), end);
  for (Parameter& parameter : all_) {
    parameter.weight = slice_of(weights(), parameter);
    if (with_gradients) parameter.gradient = slice_of(gradients(), parameter);
  }
  read_ = masters().data;
}

void Parameters::initialize(const Init& init, uint64_t seed) {
  for (const Parameter& parameter : all_) {
    const std::vector<float> values =
        first_values(parameter, parameter.init.value_or(init), Random(seed, "init").fork(parameter.name));
    backend_->upload(slice_of(masters(), parameter), values.data());
  }
  refresh_weights(masters());
}

void Parameters::forget_gradients() {
  for (Parameter& parameter : all_) {
    parameter.has_gradient = false;
    parameter.open_uses = 0;
  }
}

void Parameters::complete_gradients() {
  for (Parameter& parameter : all_) {
    if (!std::exchange(parameter.has_gradient, true)) backend_->zero(parameter.gradient);
  }
}

std::vector<HostTensor> Parameters::download(const Tensor& flat, const std::string& prefix) const {
  std::vector<HostTensor> tensors;
  for (const Parameter& parameter : all_) {
    tensors.push_back(
        {prefix + parameter.name, shape_of(parameter), std::vector<float>(parameter.rows * parameter.cols)});
    backend_->download(tensors.back().values.data(), slice_of(flat, parameter));
  }
  return tensors;
}

void Parameters::upload(const Tensor& flat, const std::vector<HostTensor>& tensors, const std::string& prefix) {
  for (const Parameter& parameter : all_) {
    backend_->upload(slice_of(flat, parameter),
                     find_tensor(tensors, prefix + parameter.name, shape_of(parameter)).values.data());
  }
}

void Parameters::load(const std::vector<HostTensor>& weights, const std::string& prefix) {
  upload(masters(), weights, prefix);
  refresh_weights(masters());
}

void Parameters::read_from(const Tensor& flat) {
  if (flat.data != read_) refresh_weights(flat);
}

void Parameters::refresh_weights(const Tensor& flat) {
  read_ = flat.data;
  if (converted_.tensor()) {
    backend_->convert(converted_.tensor(), flat);
    return;
  }
  for (Parameter& parameter : all_) parameter.weight = slice_of(flat, parameter);
}

int64_t Parameters::count() const {
  int64_t total = 0;
  for (const Parameter& parameter : all_) total += parameter.rows * parameter.cols;
  return total;
}

}  // namespace flowtrain::gpu
