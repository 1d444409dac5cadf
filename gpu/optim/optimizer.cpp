#include "gpu/optim/optimizer.h"

#include <algorithm>
#include <iterator>

namespace flowtrain::gpu {
namespace {

using Kind = OptimizerConfig::Kind;

constexpr const char* trained_prefix = "trained.";

std::vector<std::string> state_prefixes(Kind kind) {
  if (kind == Kind::sgd) return {};
  if (kind == Kind::adagrad) return {"sum."};
  return {"mean.", "variance."};
}

}  // namespace

Optimizer::Optimizer(Backend& backend, Parameters& parameters, const OptimizerConfig& config)
    : backend_(backend),
      parameters_(parameters),
      config_(config),
      status_(backend, DType::f64, sizeof(UpdateStatus) / sizeof(double)) {
  const int64_t size = parameters.masters().cols;
  for (const std::string& prefix : state_prefixes(config.kind)) {
    states_.push_back({prefix, DeviceBuffer(backend, config.narrow_state ? DType::bf16 : DType::f32, size)});
  }
  if (config.kind == Kind::adagrad) {
    const std::vector<float> sums(std::min<int64_t>(size, 1 << 20), static_cast<float>(config.initial_accumulator));
    for (int64_t first = 0; first < size; first += std::ssize(sums))
      backend.upload(states_[0].values.tensor().col_range(first, std::min(std::ssize(sums), size - first)),
                     sums.data());
  }
  if (config.ema > 0) average_ = DeviceBuffer(backend, DType::f32, size);
  restart_average();
}

void Optimizer::restart_average() {
  if (average_.tensor()) backend_.convert(average_.tensor(), parameters_.masters());
}

void Optimizer::update(double rate) {
  parameters_.read_from(parameters_.masters());
  parameters_.complete_gradients();
  backend_.gradient_norm(
      {.gradient = parameters_.gradients(), .clip = static_cast<float>(config_.clip), .status = status()});
  const int64_t matrices = parameters_.matrices_end();
  update_range(0, matrices, rate, config_.weight_decay);
  update_range(matrices, parameters_.masters().cols - matrices, rate, 0);
  if (!average_.tensor()) return;
  backend_.average(
      {.master = parameters_.masters(), .average = average_.tensor(), .status = status(), .ema = config_.ema});
}

void Optimizer::update_range(int64_t first, int64_t count, double rate, double weight_decay) {
  if (count == 0) return;
  UpdateArgs args{.master = parameters_.masters().col_range(first, count),
                  .gradient = parameters_.gradients().col_range(first, count),
                  .weights = parameters_.weights().col_range(first, count),
                  .status = status(),
                  .rate = static_cast<float>(rate)};
  (config_.kind == Kind::adamw ? args.decay : args.l2) = static_cast<float>(weight_decay);
  const auto state = [&](size_t which) { return states_[which].values.tensor().col_range(first, count); };
  const auto epsilon = static_cast<float>(config_.epsilon);
  if (config_.kind == Kind::sgd) {
    backend_.sgd(args);
  } else if (config_.kind == Kind::adagrad) {
    backend_.adagrad({.update = args, .sum = state(0), .epsilon = epsilon});
  } else {
    backend_.adam({.update = args,
                   .mean = state(0),
                   .variance = state(1),
                   .beta1 = config_.beta1,
                   .beta2 = config_.beta2,
                   .epsilon = epsilon,
                   .first = first});
  }
}

Snapshot Optimizer::save() const {
  UpdateStatus last;
  backend_.download(&last, status());
  Snapshot snapshot{.weights = parameters_.download(result()), .updates = static_cast<int64_t>(last.updates)};
  const auto add = [&](const Tensor& flat, const std::string& prefix) {
    std::ranges::move(parameters_.download(flat, prefix), std::back_inserter(snapshot.optimizer));
  };
  for (const State& state : states_) add(state.values.tensor(), state.prefix);
  if (average_.tensor()) add(parameters_.masters(), trained_prefix);
  return snapshot;
}

void Optimizer::restore(const Snapshot& snapshot) {
  const auto is_trained = [](const HostTensor& tensor) { return tensor.name.starts_with(trained_prefix); };
  if (std::ranges::any_of(snapshot.optimizer, is_trained)) {
    parameters_.load(snapshot.optimizer, trained_prefix);
  } else {
    parameters_.load(snapshot.weights);
  }
  if (average_.tensor()) parameters_.upload(average_.tensor(), snapshot.weights);
  for (const State& state : states_) parameters_.upload(state.values.tensor(), snapshot.optimizer, state.prefix);
  const UpdateStatus last{.updates = static_cast<double>(snapshot.updates)};
  backend_.upload(status(), &last);
}

}  // namespace flowtrain::gpu
