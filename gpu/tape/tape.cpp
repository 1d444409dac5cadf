#include "gpu/tape/tape.h"

#include <algorithm>
#include <utility>

namespace flowtrain::gpu {

Tape::Tape(Backend& backend, Arena& arena, const Options& options)
    : backend_(backend), arena_(arena), options_(options) {
  arena_.reset();
}

Value Tape::result(int64_t rows, int64_t cols, int64_t first_row) {
  results_.push_back({.data = arena_.take(backend_.compute_type(), rows, cols), .first_row = first_row});
  return held_.emplace_back(&results_.back());
}

void Tape::release_all_but(std::initializer_list<Value> kept) {
  if (training()) return;
  std::erase_if(held_, [&](Value value) {
    if (std::ranges::find(kept, value) != kept.end()) return false;
    arena_.recycle(value->data);
    return true;
  });
}

Tensor Tape::upload(std::span<const int32_t> values) {
  const Tensor tensor = arena_.take(DType::i32, 1, std::ssize(values));
  backend_.upload(tensor, values.data());
  return tensor;
}

Tensor Tape::upload(std::span<const float> values) {
  const Tensor tensor = arena_.take(DType::f32, 1, std::ssize(values));
  backend_.upload(tensor, values.data());
  return tensor;
}

Dropout Tape::dropout(float rate, Value x) {
  return {.rate = training() ? rate : 0, .random = options_.dropout.fork(masks_++), .first_row = x->first_row};
}

Gradient Tape::gradient_for(Value value) {
  if (value->gradient) return {value->gradient, true};
  value->gradient = arena_.take(value->data.type, value->data.rows, value->data.cols);
  return {value->gradient, false};
}

Gradient Tape::gradient_for(Parameter& parameter) {
  return {parameter.gradient, std::exchange(parameter.has_gradient, true)};
}

Tensor Tape::gradient_to_add_to(Parameter& parameter) const {
  if (!gradient_for(parameter).add) backend_.zero(parameter.gradient);
  return parameter.gradient;
}

void Tape::record(std::string_view op, Entry entry) {
  if (!training()) return;
  std::erase(entry.parameters, nullptr);
  for (Parameter* parameter : entry.parameters) ++parameter->open_uses;
  lap(op, entry.backward ? Phase::forward : Phase::backward);
  entries_.emplace_back(op, std::move(entry));
}

void Tape::backward(const std::function<void(Parameter&)>& completed) {
  for (; !entries_.empty(); entries_.pop_back()) {
    const auto& [op, entry] = entries_.back();
    if (entry.backward) {
      entry.backward();
      lap(op, Phase::backward);
    }
    for (Value result : entry.results) {
      arena_.recycle(result->data);
      if (result->gradient) arena_.recycle(result->gradient);
    }
    for (Parameter* parameter : entry.parameters) {
      if (--parameter->open_uses == 0 && completed) completed(*parameter);
    }
  }
}

}  // namespace flowtrain::gpu
