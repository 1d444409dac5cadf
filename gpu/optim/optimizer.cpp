#include "gpu/optim/optimizer.h"

#include <algorithm>
#include <iterator>

namespace flowtrain::gpu {

Optimizer::Optimizer(Backend& backend, Parameters& parameters, const OptimizerConfig& config)
    : backend_(backend),
      parameters_(parameters),
      config_(config),
      status_(backend, DType::f64, sizeof(UpdateStatus) / sizeof(double)) {
  if (!has_moments()) return;
  mean_ = Buffer(backend, DType::f32, parameters.masters().cols);
  variance_ = Buffer(backend, DType::f32, parameters.masters().cols);
}

void Optimizer::update(double rate) {
  parameters_.complete_gradients();
  backend_.gradient_norm(
      {.gradient = parameters_.gradients(), .clip = static_cast<float>(config_.clip), .status = status()});
  const int64_t matrices = parameters_.matrices_end();
  update_range(0, matrices, rate, config_.weight_decay);
  update_range(matrices, parameters_.masters().cols - matrices, rate, 0);
}

void Optimizer::update_range(int64_t first, int64_t count, double rate, double weight_decay) {
  if (count == 0) return;
  UpdateArgs args{.master = parameters_.masters().col_range(first, count),
                  .gradient = parameters_.gradients().col_range(first, count),
                  .weights = parameters_.weights().col_range(first, count),
                  .status = status(),
                  .rate = static_cast<float>(rate)};
  (config_.kind == OptimizerConfig::Kind::adamw ? args.decay : args.l2) = static_cast<float>(weight_decay);
  if (!has_moments()) {
    backend_.sgd(args);
    return;
  }
  backend_.adam({.update = args,
                 .mean = mean_.tensor().col_range(first, count),
                 .variance = variance_.tensor().col_range(first, count),
                 .beta1 = config_.beta1,
                 .beta2 = config_.beta2,
                 .epsilon = static_cast<float>(config_.epsilon)});
}

void Optimizer::save(Snapshot& snapshot) const {
  UpdateStatus last;
  backend_.download(&last, status());
  snapshot.updates = static_cast<int64_t>(last.updates);
  if (!has_moments()) return;
  snapshot.optimizer = parameters_.download(mean_.tensor(), "mean.");
  std::ranges::move(parameters_.download(variance_.tensor(), "variance."), std::back_inserter(snapshot.optimizer));
}

void Optimizer::restore(const Snapshot& snapshot) {
  const UpdateStatus last{.updates = static_cast<double>(snapshot.updates)};
  backend_.upload(status(), &last);
  if (!has_moments()) return;
  parameters_.upload(mean_.tensor(), snapshot.optimizer, "mean.");
  parameters_.upload(variance_.tensor(), snapshot.optimizer, "variance.");
}

}  // namespace flowtrain::gpu
