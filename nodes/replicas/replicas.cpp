#include "nodes/replicas/replicas.h"

#include <fmt/core.h>
#include <tbb/global_control.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <stdexcept>

#include "gpu/replica/memory_plan.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/text/wording.h"
#include "nodes/replicas/side_by_side.h"
#include "nodes/replicas/transfer.h"

namespace flowtrain {
namespace {

/// Gives every rank the results that only one of them has.
void merge_results(gpu::Machines& machines, std::vector<gpu::SearchResults>& results) {
  if (machines.count() == 1) return;
  // Each result is its request's index, its two scores, its length and its tokens.
  std::vector<double> own;
  for (size_t index = 0; index < results.size(); ++index) {
    for (const gpu::SearchResult& result : std::exchange(results[index], {})) {
      own.insert(own.end(), {static_cast<double>(index), result.log_probability, result.score,
                             static_cast<double>(result.tokens.size())});
      own.insert(own.end(), result.tokens.begin(), result.tokens.end());
    }
  }
  for (const std::string& bytes : machines.gather(std::string(bytes_of(own)))) {
    std::vector<double> theirs(bytes.size() / sizeof(double));
    std::ranges::copy(bytes, reinterpret_cast<char*>(theirs.data()));
    for (auto next = theirs.begin(); next != theirs.end();) {
      const auto end = next + 4 + static_cast<ptrdiff_t>(next[3]);
      results.at(static_cast<size_t>(next[0])).push_back({{next + 4, end}, next[1], next[2]});
      next = end;
    }
  }
}

}  // namespace

Replicas::Replicas(const DeviceOptions& devices, const gpu::JobShapes& shapes, const gpu::Replica::Options& options,
                   std::vector<std::string>& choices)
    : machines_(devices.machines), range_(device_range_of(devices)), sharded_(options.shard.count > 1) {
  std::vector<std::unique_ptr<gpu::Backend>> opened = make_backends(devices, shapes, choices);
  std::vector<gpu::Backend*> backends(opened.size());
  replicas_.resize(opened.size());
  // First values are drawn on oneTBB's threads.
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, devices.threads);
  side_by_side(opened.size(), [&](size_t device) {
    backends[device] = opened[device].get();
    gpu::Replica::Options own = options;
    if (sharded_) own.shard = {range_.first + static_cast<int64_t>(device), range_.total};
    replicas_[device] = std::make_unique<gpu::Replica>(std::move(opened[device]), own);
  });
  if (!options.trains || range_.total == 1) return;
  // Before the passes are fitted, since NCCL takes memory of its own.
  CollectiveUse use{.has_owners = sharded_ || options.optimizer.kind == gpu::OptimizerConfig::Kind::muon};
  for (const auto& replica : replicas_) use.gradients.push_back(replica->parameters().gradients());
  std::vector<std::unique_ptr<gpu::Collective>> collectives = make_collectives(devices, backends, use, choices);
  on_each([&](size_t device, gpu::Replica& replica) {
    replica.connect(std::move(collectives[device]), {range_.first + static_cast<int64_t>(device), range_.total});
  });
}

// One GPU's end of a sum may wait for the others' to end too.
Replicas::~Replicas() {
  side_by_side(replicas_.size(), [&](size_t device) { replicas_[device].reset(); });
}

void Replicas::on_each(const std::function<void(size_t, gpu::Replica&)>& work) const {
  side_by_side(replicas_.size(), [&](size_t device) { work(device, *replicas_[device]); });
}

void Replicas::on_each_together(const std::function<void(size_t, gpu::Replica&)>& work) const {
  std::exception_ptr failure;
  std::array<double, 2> ranks{};  // Those that were interrupted, and those that failed.
  try {
    on_each(work);
  } catch (const gpu::Interrupted&) {
    ranks[0] = 1;
  } catch (...) {
    ranks[1] = 1;
    failure = std::current_exception();
  }
  machines_->sum(std::span<double>(ranks));
  if (failure) std::rethrow_exception(failure);
  if (ranks[1] > 0) throw std::runtime_error("scoring has failed on another rank.\n  Its own message has the cause.");
  if (ranks[0] > 0) throw gpu::Interrupted();
}

gpu::Share Replicas::share_of(const gpu::TokenBatch& batch, size_t device) const {
  return gpu::share_of(batch, range_.first + static_cast<int64_t>(device), range_.total);
}

bool Replicas::try_passes(int64_t tokens, int64_t length, bool recompute) {
  std::atomic<int> failed = 0;
  on_each([&](size_t /*device*/, gpu::Replica& replica) {
    failed += replica.try_micro_tokens(tokens, length, recompute) ? 0 : 1;
  });
  double anywhere = failed;
  machines_->sum(std::span(&anywhere, 1));
  return anywhere == 0;
}

std::function<gpu::StepOutcome()> Replicas::train_on(size_t device, const gpu::TokenBatch& batch,
                                                     const StepOrder& order) try {
  replicas_[device]->accumulate(batch, share_of(batch, device), order.step, order.dropout);
  return [this, wait = replicas_[device]->update(order.rate)] {
    const gpu::StepOutcome outcome = wait();
    // A sum that one GPU gave up leaves wrong values on the others, and no error.
    for (const auto& replica : replicas_) replica->check_sums();
    return outcome;
  };
} catch (...) {
  abandon();
  throw;
}

void Replicas::abandon() const {
  for (const auto& replica : replicas_) replica->abandon();
}

std::function<gpu::StepOutcome()> Replicas::train(const gpu::TokenBatch& batch, const StepOrder& order) {
  std::vector<std::function<gpu::StepOutcome()>> outcomes(replicas_.size());
  side_by_side(replicas_.size(), [&](size_t device) { outcomes[device] = train_on(device, batch, order); });
  return outcomes.front();
}

Score Replicas::score(std::span<const gpu::TokenBatch> batches, const std::stop_token& interrupt) {
  choose_weights(false);
  std::vector<gpu::LossTotals> each(replicas_.size());
  on_each_together([&](size_t device, gpu::Replica& replica) {
    for (const gpu::TokenBatch& batch : batches) {
      if (interrupt.stop_requested()) throw gpu::Interrupted();
      each[device] += replica.evaluate(batch, share_of(batch, device));
    }
  });
  std::array<double, 2> sums{};
  for (const gpu::LossTotals& totals : each) sums = {sums[0] + totals.nll, sums[1] + totals.correct};
  machines_->sum(std::span<double>(sums));
  double tokens = 0;
  for (const gpu::TokenBatch& batch : batches) tokens += static_cast<double>(batch.target_tokens());
  return {.loss = sums[0] / tokens, .accuracy = sums[1] / tokens};
}

std::vector<gpu::SearchResults> Replicas::search(std::span<const gpu::SearchRequest> requests,
                                                 const gpu::SearchOptions& options) {
  choose_weights(false);
  std::vector<gpu::SearchResults> results(requests.size());
  on_each_together([&](size_t device, gpu::Replica& replica) {
    std::vector<gpu::SearchRequest> own;
    size_t place = range_.first + device;
    for (size_t index = place; index < requests.size(); index += range_.total) own.push_back(requests[index]);
    for (gpu::SearchResults& found : replica.search(own, options))
      results[std::exchange(place, place + range_.total)] = std::move(found);
  });
  merge_results(*machines_, results);
  return results;
}

std::vector<gpu::HostTensor> Replicas::carried() const {
  std::vector<gpu::HostTensor> all;
  for (size_t device = 0; device < replicas_.size(); ++device) {
    const std::vector<gpu::HostTensor> own = replicas_[device]->carried();
    for (size_t index = 0; index < own.size(); ++index) {
      const auto& [name, shape, values, type] = own[index];
      if (device == 0) all.push_back({name, shape, std::vector<float>(values.size())});
      const gpu::Share lanes = gpu::lanes_of(shape[0], range_.first + static_cast<int64_t>(device), range_.total);
      std::copy(values.begin() + lanes.first * shape[1], values.begin() + lanes.last * shape[1],
                all[index].values.begin() + lanes.first * shape[1]);
    }
  }
  for (gpu::HostTensor& tensor : all) machines_->sum(std::span(tensor.values));
  return all;
}

std::vector<gpu::Replica*> Replicas::all() const {
  std::vector<gpu::Replica*> pointers(replicas_.size());
  std::ranges::transform(replicas_, pointers.begin(), [](const auto& replica) { return replica.get(); });
  return pointers;
}

void Replicas::choose_weights(bool training) const {
  if (!sharded_) return;
  on_each([&](size_t /*device*/, gpu::Replica& replica) {
    try {
      replica.choose_weights(training);
    } catch (...) {
      abandon();
      throw;
    }
  });
}

bool Replicas::copies_snapshots() const {
  return gpu::saves_from_a_copy(snapshot_bytes(), !replicas_.front()->backend().uses_host_memory(), sharded_);
}

void Replicas::lend_snapshot(const std::function<void(gpu::LazySnapshot)>& use) const {
  std::vector<gpu::HostTensor> lanes = carried();
  const auto with_lanes = [&](gpu::LazySnapshot snapshot) {
    for (gpu::HostTensor& tensor : lanes) snapshot.optimizer.push_back(gpu::lazy(std::move(tensor)));
    use(std::move(snapshot));
  };
  if (sharded_) {
    flowtrain::lend_snapshot(*machines_, all(), with_lanes);
  } else if (machines_->leads() && copies_snapshots()) {
    with_lanes(gpu::lazy(replicas_.front()->snapshot()));
  } else if (machines_->leads()) {
    flowtrain::lend_snapshot(gpu::one_machine(), std::array{replicas_.front().get()}, with_lanes);
  }
}

void Replicas::restore(gpu::LazySnapshot snapshot) {
  snapshot.weights = broadcast_tensors(*machines_, std::move(snapshot.weights));
  snapshot.optimizer = broadcast_tensors(*machines_, std::move(snapshot.optimizer));
  machines_->share_value(snapshot.updates);
  choose_weights(true);
  gpu::Replica::restore(all(), snapshot);
}

void Replicas::restore_weights(std::vector<gpu::LazyTensor> weights) {
  choose_weights(true);
  gpu::Replica::restore_weights(all(), broadcast_tensors(*machines_, std::move(weights)));
}

void Replicas::load_weights(const std::vector<gpu::LazyTensor>& weights,
                            const std::function<bool(const gpu::Parameter&)>& may_lack) {
  on_each([&](size_t /*device*/, gpu::Replica& replica) { replica.load_weights(weights, may_lack); });
}

std::vector<gpu::DeviceLoad> Replicas::loads() const {
  std::vector<gpu::DeviceLoad> all;
  all.reserve(replicas_.size());
  for (const auto& replica : replicas_) all.push_back(replica->stopwatch().read());
  return all;
}

void Replicas::settle_loads() const {
  for (const auto& replica : replicas_) replica->stopwatch().settle();
}

int64_t Replicas::snapshot_bytes() const { return replicas_.front()->snapshot_values() * size_of(gpu::DType::f32); }

std::string Replicas::description() {
  std::vector<std::string> devices;
  devices.reserve(replicas_.size());
  for (const auto& replica : replicas_) devices.push_back(replica->backend().description());
  const std::string others =
      machines_->count() == 1 ? ""
                              : fmt::format(", of {} on {} ranks", counted(range_.total, "device"), machines_->count());
  const gpu::Parameters& parameters = first().parameters();
  const int64_t trained = parameters.count(true);
  return fmt::format("{}{} on {}{}", counted(parameters.count(), "parameter"),
                     trained == 0 || trained == parameters.count() ? "" : ", of which " + grouped(trained) + " train,",
                     listed(devices), others);
}

}  // namespace flowtrain
