#include "nodes/training/replicas.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "nodes/common/wording.h"

namespace flowtrain {

Replicas::Replicas(std::vector<std::unique_ptr<gpu::Backend>> backends, const gpu::Replica::Options& options)
    : optimizer_(options.optimizer) {
  if (backends.size() != 1) throw std::logic_error("training takes exactly one device");
  for (std::unique_ptr<gpu::Backend>& backend : backends) replicas_.emplace_back(std::move(backend), options);
}

int64_t Replicas::fit_micro_tokens(int64_t most, int64_t length) {
  for (int64_t tokens = most;; tokens = std::max(length, (tokens + 1) / 2)) {
    const auto fits = [&](gpu::Replica& replica) { return replica.try_micro_tokens(tokens, length); };
    if (std::ranges::all_of(replicas_, fits)) return tokens;
    if (tokens > length) continue;
    throw std::runtime_error(
        fmt::format("the device has no room for one sequence of {}.\n  Lower batch.length, or make the model smaller.",
                    counted(length, "token")));
  }
}

std::function<gpu::StepOutcome()> Replicas::train(const gpu::TokenBatch& batch, int64_t step, double rate,
                                                  std::optional<float> dropout) {
  gpu::Replica& replica = replicas_.front();
  replica.accumulate(batch, {0, batch.target.count()}, step, dropout);
  return replica.update(rate);
}

Score Replicas::score(const std::vector<gpu::TokenBatch>& batches) {
  gpu::LossTotals totals;
  double tokens = 0;
  for (const gpu::TokenBatch& batch : batches) {
    totals += replicas_.front().evaluate(batch, {0, batch.target.count()});
    tokens += static_cast<double>(batch.target_tokens());
  }
  return {.loss = totals.nll / tokens, .accuracy = totals.correct / tokens};
}

void Replicas::restore(const gpu::Snapshot& snapshot) {
  for (gpu::Replica& replica : replicas_) replica.restore(snapshot);
}

void Replicas::load_weights(const std::vector<gpu::HostTensor>& weights) {
  for (gpu::Replica& replica : replicas_) replica.load_weights(weights);
}

uint64_t Replicas::snapshot_bytes() {
  using Kind = gpu::OptimizerConfig::Kind;
  const int moments = optimizer_.kind == Kind::sgd ? 0 : optimizer_.kind == Kind::adagrad ? 1 : 2;
  return replicas_.front().parameters().count() * sizeof(float) * (1 + moments + (optimizer_.ema > 0 ? 1 : 0));
}

std::string Replicas::description() {
  std::vector<std::string> devices;
  devices.reserve(replicas_.size());
  for (const gpu::Replica& replica : replicas_) devices.push_back(replica.backend().description());
  return fmt::format("{} on {}", counted(replicas_.front().parameters().count(), "parameter"), listed(devices));
}

}  // namespace flowtrain
