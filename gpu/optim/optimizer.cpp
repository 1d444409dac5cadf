#include "gpu/optim/optimizer.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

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
  if (config.kind == Kind::muon) muon_.emplace(backend, parameters);
  plan_ranges();
  for (const std::string& prefix : state_prefixes(config.kind)) {
    // Muon's matrices have only a mean, so the variances lie closer together than the weights.
    const bool is_partial = muon_ && !states_.empty();
    const Range& last = ranges_.back();
    const int64_t count = is_partial ? last.adaptive_at + (last.by_muon ? 0 : last.count) : size;
    State& state = states_.emplace_back(
        State{prefix, DeviceBuffer(backend, config.narrow_state ? DType::bf16 : DType::f32, count)});
    if (!is_partial) continue;
    state.places = [ranges = ranges_](const Parameter& parameter) -> std::optional<int64_t> {
      const Range& range = *std::prev(std::ranges::upper_bound(ranges, parameter.offset, {}, &Range::first));
      return range.by_muon ? std::nullopt : std::optional(range.adaptive_at + parameter.offset - range.first);
    };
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

void Optimizer::plan_ranges() {
  std::vector<Parameter*> in_order = parameters_.trained();
  std::ranges::sort(in_order, {}, &Parameter::offset);
  for (const Parameter* parameter : in_order) {
    Range range{.first = parameter->offset, .decays = parameter->kind == Parameter::Kind::matrix};
    range.by_muon = muon_ && Orthogonalizer::takes(*parameter);
    if (muon_ && !range.by_muon) range.rate_share = range.decays ? config_.adamw_share : config_.vector_share;
    const auto rule = [](const Range& each) { return std::tuple(each.decays, each.by_muon, each.rate_share); };
    if (ranges_.empty() || rule(ranges_.back()) != rule(range)) ranges_.push_back(range);
  }
  int64_t adaptive = 0;
  for (size_t index = 0; index < ranges_.size(); ++index) {
    Range& range = ranges_[index];
    range.count = (index + 1 < ranges_.size() ? ranges_[index + 1].first : parameters_.masters().cols) - range.first;
    range.adaptive_at = std::exchange(adaptive, adaptive + (range.by_muon ? 0 : range.count));
  }
}

void Optimizer::restart_average() {
  if (average_.tensor()) backend_.convert(average_.tensor(), parameters_.masters());
}

void Optimizer::update(double rate) {
  parameters_.read_from(parameters_.masters());
  parameters_.complete_gradients();
  backend_.gradient_norm(
      {.gradient = parameters_.gradients(), .clip = static_cast<float>(config_.clip), .status = status()});
  for (const Range& range : ranges_) {
    if (!range.by_muon) update_range(range, rate);
  }
  if (muon_) update_by_muon(rate);
  if (!average_.tensor()) return;
  backend_.average(
      {.master = parameters_.masters(), .average = average_.tensor(), .status = status(), .ema = config_.ema});
}

UpdateArgs Optimizer::arguments_for(const Range& range, double rate) const {
  UpdateArgs args{.master = parameters_.masters().col_range(range.first, range.count),
                  .gradient = parameters_.gradients().col_range(range.first, range.count),
                  .weights = parameters_.weights().col_range(range.first, range.count),
                  .status = status(),
                  .rate = static_cast<float>(rate * range.rate_share),
                  .is_direction = range.by_muon};
  const bool shrinks = config_.kind == Kind::adamw || config_.kind == Kind::muon;
  (shrinks ? args.decay : args.l2) = range.decays ? static_cast<float>(config_.weight_decay) : 0;
  return args;
}

void Optimizer::update_range(const Range& range, double rate) {
  const UpdateArgs args = arguments_for(range, rate);
  const auto epsilon = static_cast<float>(config_.epsilon);
  if (config_.kind == Kind::sgd) return backend_.sgd(args);
  const Tensor first_state = states_[0].values.tensor().col_range(range.first, range.count);
  if (config_.kind == Kind::adagrad) return backend_.adagrad({.update = args, .sum = first_state, .epsilon = epsilon});
  backend_.adam({.update = args,
                 .mean = first_state,
                 .variance = states_[1].values.tensor().col_range(range.adaptive_at, range.count),
                 .beta1 = config_.beta1,
                 .beta2 = config_.beta2,
                 .epsilon = epsilon,
                 .first = range.first});
}

void Optimizer::update_by_muon(double rate) {
  std::vector<Tensor> gradients;
  for (const Range& range : ranges_) {
    if (!range.by_muon) continue;
    backend_.nesterov({.gradient = gradients.emplace_back(parameters_.gradients().col_range(range.first, range.count)),
                       .mean = states_[0].values.tensor().col_range(range.first, range.count),
                       .status = status(),
                       .momentum = static_cast<float>(config_.momentum)});
  }
  muon_.value().run(gradients);
  for (const Range& range : ranges_) {
    if (range.by_muon) backend_.sgd(arguments_for(range, rate));
  }
}

int64_t Optimizer::snapshot_values() const {
  int64_t values = parameters_.count(true) * (average_.tensor() ? 2 : 1);
  for (const State& state : states_) {
    for (const Parameter* each : parameters_.trained())
      values += !state.places || state.places(*each) ? each->rows * each->cols : 0;
  }
  return values;
}

Snapshot Optimizer::save() const {
  UpdateStatus last;
  backend_.download(&last, status());
  Snapshot snapshot{.weights = parameters_.download(result()), .updates = static_cast<int64_t>(last.updates)};
  const auto add = [&](const Tensor& flat, const std::string& prefix, const Parameters::Places& places) {
    std::ranges::move(parameters_.download(flat, prefix, places), std::back_inserter(snapshot.optimizer));
  };
  for (const State& state : states_) add(state.values.tensor(), state.prefix, state.places);
  if (average_.tensor()) add(parameters_.masters(), trained_prefix, {});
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
  for (const State& state : states_)
    parameters_.upload(state.values.tensor(), snapshot.optimizer, state.prefix, state.places);
  const UpdateStatus last{.updates = static_cast<double>(snapshot.updates)};
  backend_.upload(status(), &last);
}

}  // namespace flowtrain::gpu
