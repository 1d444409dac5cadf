#include "gpu/tape/parameters.h"

#include <tbb/parallel_for.h>
#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <utility>

#include "gpu/floats.h"
#include "gpu/random.h"

namespace flowtrain::gpu {
namespace {

Tensor slice_of(const Tensor& flat, const Parameter& parameter) {
  return flat.slice(parameter.offset, parameter.rows, parameter.cols);
}

/// The elements that a parameter takes in a buffer, with its padding.
int64_t room_of(const Parameter& parameter) {
  // Only an output's table has its padding read, and an adapter's would be most of it.
  const bool padded = parameter.kind == Parameter::Kind::matrix && parameter.role != Parameter::Role::adapter;
  const int64_t rows = padded ? round_up(parameter.rows, padded_rows) : parameter.rows;
  return round_up(rows * parameter.cols, alignment / size_of(DType::bf16));
}

/// Rounds each row to multiples of its scale, which is 1/127 of its largest magnitude.
void quantize(std::span<const float> values, int64_t cols, std::vector<int8_t>& bytes, std::vector<float>& scales) {
  bytes.resize(values.size());
  for (size_t first = 0; first < values.size(); first += cols) {
    float largest = 0;
    for (const float value : values.subspan(first, cols)) largest = std::max(largest, std::abs(value));
    scales.push_back(largest / 127);
    const float inverse = largest > 1e-30F ? 127 / largest : 0;
    for (size_t i = first; i < first + cols; ++i)
      bytes[i] = static_cast<int8_t>(values[i] * inverse + std::copysign(0.5F, values[i]));
  }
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

Parameter& Parameters::matrix(std::string name, int64_t rows, int64_t cols, Parameter::Role role) {
  Parameter& parameter = declare(std::move(name), Parameter::Kind::matrix, rows, cols);
  parameter.role = role;
  return parameter;
}

Parameter& Parameters::bias(std::string name, int64_t size, float first_value) {
  Parameter& parameter = declare(std::move(name), Parameter::Kind::vector, 1, size);
  parameter.first_value = first_value;
  return parameter;
}

Parameter& Parameters::declare(std::string name, Parameter::Kind kind, int64_t rows, int64_t cols) {
  return all_.emplace_back(Parameter{.name = std::move(name), .kind = kind, .rows = rows, .cols = cols});
}

void Parameters::freeze(DType type, bool keep_adapters) {
  frozen_type_ = type;
  for (Parameter& parameter : all_) parameter.frozen = !keep_adapters || parameter.role != Parameter::Role::adapter;
}

void Parameters::allocate(Backend& backend, const Sharding& sharding) {
  backend_ = &backend;
  for (Parameter& parameter : all_) {
    if (!parameter.frozen) trained_.push_back(&parameter);
  }
  allocate_frozen();
  if (trained_.empty()) return;
  int64_t end = 0;
  for (const bool matrices : {true, false}) {
    for (Parameter* parameter : trained_) {
      if ((parameter->kind == Parameter::Kind::matrix) == matrices)
        parameter->offset = std::exchange(end, end + room_of(*parameter));
    }
    if (matrices) matrices_end_ = end;
  }
  size_ = end;
  shards_ = divide(sharding);
  weights_ = DeviceBuffer(backend, backend.compute_type(), end);
  masters_ = backend.compute_type() == DType::f32 ? PartialBuffer(weights(), shards_.own())
                                                  : PartialBuffer(backend, DType::f32, shards_.own());
  gradients_ = DeviceBuffer(backend, DType::f32, end);
  for (Parameter* parameter : trained_) {
    parameter->weight = slice_of(weights(), *parameter);
    parameter->gradient = slice_of(gradients(), *parameter);
  }
}

Shards Parameters::divide(const Sharding& sharding) const {
  std::vector<Shards::Whole> wholes;
  for (const Parameter* each : trained_) {
    if (!sharding.whole_matrices || each->role != Parameter::Role::hidden) continue;
    int64_t first = each->offset;
    for (const int64_t rows : each->parts.empty() ? std::vector{each->rows} : each->parts) {
      // The cost is that of an iteration of Muon's.
      const int64_t side = std::min(rows, each->cols);
      const int64_t size = rows * each->cols;
      wholes.push_back({{std::exchange(first, first + size), size}, side * (3 * size + side * side)});
    }
    wholes.back().span.count += each->offset + room_of(*each) - first;
  }
  return {size_, matrices_end_, wholes, sharding.place};
}

void Parameters::allocate_frozen() {
  struct Slice {
    Tensor* tensor;
    int64_t offset;
    int64_t rows;
    int64_t cols;
  };
  std::map<DType, std::pair<int64_t, std::vector<Slice>>> buffers;
  const auto place = [&](Tensor& tensor, DType type, int64_t room, int64_t rows, int64_t cols) {
    auto& [end, slices] = buffers[type];
    slices.push_back({&tensor, std::exchange(end, end + round_up(room, alignment)), rows, cols});
  };
  const DType compute = backend_->compute_type();
  for (Parameter& each : all_) {
    if (!each.frozen) continue;
    const bool narrows = each.role == Parameter::Role::hidden || each.role == Parameter::Role::embedding;
    const DType type = narrows && size_of(frozen_type_) < size_of(compute) ? frozen_type_ : compute;
    if (const auto offer = offered_.find(each.name); offer != offered_.end() && backend_->uses_host_memory()) {
      each.weight = offer->second;
      each.borrowed = each.weight.type == type && each.weight.rows == each.rows && each.weight.cols == each.cols;
      if (each.borrowed) continue;
    }
    place(each.weight, type, room_of(each), each.rows, each.cols);
    if (type == DType::i8) place(each.scales, DType::f32, round_up(each.rows, padded_rows), each.rows, 1);
    if (each.kind == Parameter::Kind::vector && !trained_.empty())
      place(each.gradient, DType::f32, room_of(each), 1, each.cols);
  }
  for (const auto& [type, content] : buffers) {
    const Tensor flat = frozen_.emplace_back(*backend_, type, content.first).tensor();
    for (const Slice& slice : content.second) *slice.tensor = flat.slice(slice.offset, slice.rows, slice.cols);
  }
}

void Parameters::put(const Parameter& parameter, int64_t first, std::span<const float> values) {
  if (parameter.borrowed) return;
  const int64_t rows = std::ssize(values) / parameter.cols;
  const Tensor to =
      (parameter.frozen ? parameter.weight : slice_of(weights(), parameter)).row_range(first / parameter.cols, rows);
  if (!parameter.frozen && to.type != DType::f32) {
    const Span given{parameter.offset + first, std::ssize(values)};
    masters_.for_each_held(given, [&](const Span& part, const Tensor& held) {
      backend_->upload(held, &values[part.first - given.first]);
    });
  }
  if (to.type != DType::i8) return upload_floats(*backend_, to, values);
  std::vector<int8_t> bytes;
  std::vector<float> scales;
  quantize(values, parameter.cols, bytes, scales);
  backend_->upload(to, bytes.data());
  backend_->upload(parameter.scales.slice(first / parameter.cols, 1, rows), scales.data());
}

void Parameters::initialize(const Init& init, uint64_t seed, bool only_adapters) {
  for (const Parameter& parameter : all_) {
    if (only_adapters && parameter.role != Parameter::Role::adapter) continue;
    put(parameter, 0,
        first_values(parameter, parameter.init.value_or(init), Random(seed, "init").fork(parameter.name)));
  }
}

void Parameters::forget_gradients() {
  for (Parameter& parameter : all_) {
    parameter.has_gradient = false;
    parameter.open_uses = 0;
  }
}

void Parameters::complete_gradients() {
  for (Parameter* parameter : trained_) {
    if (!std::exchange(parameter->has_gradient, true)) backend_->zero(parameter->gradient);
  }
}

std::vector<HostTensor> Parameters::download_frozen() const {
  std::vector<HostTensor> tensors;
  for (const Parameter& each : all_) {
    if (each.frozen) tensors.push_back({each.name, each.shape(), download_floats(*backend_, each.weight)});
  }
  return tensors;
}

void Parameters::load(const std::vector<HostTensor>& weights) {
  for (const Parameter& each : all_) {
    if (!each.frozen || trained_.empty()) put(each, 0, find_tensor(weights, each.name, each.shape()).values);
  }
}

void Parameters::load(const std::vector<LazyTensor>& weights, const std::function<bool(const Parameter&)>& may_lack) {
  std::vector<std::pair<const Parameter*, const LazyTensor*>> sources;
  for (const Parameter& each : all_) {
    if (may_lack(each) && std::ranges::count(weights, each.name, &LazyTensor::name) == 0) continue;
    sources.emplace_back(&each, &find_tensor(weights, each.name, each.shape()));
  }
  const auto fill = [&](const auto& source) {
    source.second->for_each_piece([&](int64_t first, std::span<float> values) { put(*source.first, first, values); });
  };
  // An upload to host memory is a plain copy, which any thread may make.
  if (backend_->uses_host_memory()) return tbb::parallel_for_each(sources, fill);
  std::ranges::for_each(sources, fill);
}

Tensor Parameters::read_from(const PartialBuffer& source) {
  const bool is_masters = &source == &masters_;
  if (std::exchange(reads_masters_, is_masters) == is_masters) return {};
  const bool converts = weights().type != DType::f32;
  Tensor flat = weights();
  if (!converts && !is_masters) flat = sharded() ? gradients() : source.at({0, size_});
  for (Parameter* parameter : trained_) parameter->weight = slice_of(flat, *parameter);
  if (!converts && (is_masters || !sharded())) return {};
  for (const Span& span : shards_.own()) backend_->convert(flat.col_range(span.first, span.count), source.at(span));
  return sharded() ? flat : Tensor{};
}

int64_t Parameters::count(bool only_trained) const {
  int64_t total = 0;
  for (const Parameter& parameter : all_)
    total += only_trained && parameter.frozen ? 0 : parameter.rows * parameter.cols;
  return total;
}

}  // namespace flowtrain::gpu
