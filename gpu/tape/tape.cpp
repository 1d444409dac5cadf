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
    release(value);
    return true;
  });
}

void Tape::release(Value value) {
  if (!value->pinned && !std::exchange(value->released, true)) arena_.recycle(value->data);
}

void Tape::release_until_backward(Value value, std::function<void()> refill) {
  release(value);
  const auto backward = [this, value, refill = std::move(refill)] {
    value->data = arena_.take(value->data.type, value->data.rows, value->data.cols);
    value->released = false;
    refill();
  };
  record("recompute", {.backward = backward});
}

std::vector<Value> Tape::segment(const std::vector<Value>& inputs, const std::function<std::vector<Value>()>& ops) {
  if (!training() || !options_.recompute) return ops();
  for (Value input : inputs) input->pinned = true;
  const uint64_t masks = masks_;
  const size_t depth = entries_.size();
  arena_.mark();
  const std::vector<Value> outputs = ops();
  for (; entries_.size() > depth; entries_.pop_back()) {
    for (Parameter* parameter : entries_.back().second.parameters) --parameter->open_uses;
  }
  std::vector<Tensor> kept;
  for (Value output : outputs) {
    if (!output->released) kept.push_back(output->data);
  }
  arena_.release(kept);

  const auto backward = [=, this] {
    masks_ = masks;
    arena_.mark();
    const std::vector<Value> again = ops();
    for (size_t i = 0; i < again.size(); ++i) again[i]->gradient = std::exchange(outputs[i]->gradient, {});
    unwind(depth);
    std::vector<Tensor> gradients(inputs.size());
    std::ranges::transform(inputs, gradients.begin(), &Result::gradient);
    arena_.release(gradients);
  };
  record("recompute", {.results = outputs, .backward = backward});
  return outputs;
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
  std::erase_if(entry.parameters, [](const Parameter* parameter) { return parameter == nullptr || parameter->frozen; });
  for (Parameter* parameter : entry.parameters) ++parameter->open_uses;
  lap(op, entry.backward ? Phase::forward : Phase::backward);
  entries_.emplace_back(op, std::move(entry));
}

void Tape::backward(const std::function<void(Parameter&)>& completed) {
  completed_ = completed;
  unwind(0);
}

void Tape::unwind(size_t depth) {
  while (entries_.size() > depth) {
    const auto [op, entry] = std::move(entries_.back());
    entries_.pop_back();
    if (entry.backward) {
      entry.backward();
      lap(op, Phase::backward);
    }
    for (Value result : entry.results) {
      if (!result->released) arena_.recycle(result->data);
      if (result->gradient) arena_.recycle(result->gradient);
    }
    for (Parameter* parameter : entry.parameters) {
      if (--parameter->open_uses == 0 && completed_) completed_(*parameter);
    }
  }
}

}  // namespace flowtrain::gpu
