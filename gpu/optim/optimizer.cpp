#include "gpu/optim/optimizer.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "gpu/floats.h"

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
      status_(backend, DType::f64, sizeof(UpdateStatus) / sizeof(double)),
      squares_(backend, DType::f64, 1) {
  if (config.kind == Kind::muon) muon_.emplace(backend, parameters);
  plan_ranges();
  for (size_t state = 0; state < state_prefixes(config.kind).size(); ++state) {
    std::vector<Span> spans;
    for (const Range& range : ranges_) {
      if (state == 0 || !range.by_muon) spans.push_back(range.span);
    }
    states_.emplace_back(backend, config.narrow_state ? DType::bf16 : DType::f32, spans);
  }
  if (config.kind == Kind::adagrad) {
    const std::vector<float> sums(1 << 20, static_cast<float>(config.initial_accumulator));
    for (const Span& span : parameters.shards().own()) {
      for (int64_t first = span.first; first < span.end(); first += std::ssize(sums))
        backend.upload(states_[0].at(span.overlap({first, std::ssize(sums)})), sums.data());
    }
  }
  if (config.ema > 0) average_ = PartialBuffer(backend, DType::f32, parameters.shards().own());
  restart_average();
}

void Optimizer::plan_ranges() {
  std::vector<Parameter*> in_order = parameters_.trained();
  std::ranges::sort(in_order, {}, &Parameter::offset);
  std::vector<Range> all;
  for (const Parameter* parameter : in_order) {
    Range range{.span = {parameter->offset}, .decays = parameter->kind == Parameter::Kind::matrix};
    range.by_muon = muon_ && Orthogonalizer::takes(*parameter);
    if (muon_ && !range.by_muon) range.rate_share = range.decays ? config_.adamw_share : config_.vector_share;
    const auto rule = [](const Range& each) { return std::tuple(each.decays, each.by_muon, each.rate_share); };
    if (all.empty() || rule(all.back()) != rule(range)) all.push_back(range);
  }
  for (size_t index = 0; index < all.size(); ++index) {
    Range range = all[index];
    const int64_t end = index + 1 < all.size() ? all[index + 1].span.first : parameters_.weights().cols;
    parameters_.masters().for_each_held({range.span.first, end - range.span.first},
                                        [&](const Span& part, const Tensor& /*values*/) {
                                          range.span = part;
                                          ranges_.push_back(range);
                                        });
  }
}

void Optimizer::connect(Collective& collective, const DevicePlace& place) {
  collective_ = &collective;
  if (muon_) muon_->divide(parameters_.divide({place, true}), parameters_.sharded() ? nullptr : &collective);
}

void Optimizer::restart_average() {
  if (!average_) return;
  for (const Span& span : parameters_.shards().own())
    backend_.convert(average_.at(span), parameters_.masters().at(span));
}

void Optimizer::choose_weights(bool training) {
  if (const Tensor flat = parameters_.read_from(training || !average_ ? parameters_.masters() : average_)) gather(flat);
}

void Optimizer::gather(const Tensor& flat) {
  if (collective_ == nullptr) return;  // A plan of memory has no other device.
  for (const auto& [span, owner] : parameters_.shards().segments())
    collective_->start_gather(flat.slice(span.first, 1, span.count), owner);
  collective_->finish();
}

void Optimizer::update(double rate) {
  choose_weights(true);
  parameters_.complete_gradients();
  measure_gradient();
  for (const Range& range : ranges_) {
    if (!range.by_muon) update_range(range, rate);
  }
  if (muon_) update_by_muon(rate);
  if (parameters_.sharded()) gather(parameters_.weights());
  if (!average_) return;
  for (const Span& span : parameters_.shards().own()) {
    backend_.average({.master = parameters_.masters().at(span),
                      .average = average_.at(span),
                      .status = status(),
                      .ema = config_.ema});
  }
}

void Optimizer::measure_gradient() {
  const auto clip = static_cast<float>(config_.clip);
  const Tensor& gradients = parameters_.gradients();
  if (!parameters_.sharded()) return backend_.gradient_norm({.gradient = gradients, .clip = clip, .status = status()});
  backend_.zero(squares_.tensor());
  for (const Span& span : parameters_.shards().own())
    backend_.gradient_norm({.gradient = gradients.slice(span.first, 1, span.count), .squares = squares_.tensor()});
  collective_->start(squares_.tensor());
  collective_->finish();
  backend_.gradient_norm({.clip = clip, .status = status(), .squares = squares_.tensor()});
}

UpdateArgs Optimizer::arguments_for(const Range& range, double rate) const {
  UpdateArgs args{.master = parameters_.masters().at(range.span),
                  .gradient = parameters_.gradients().slice(range.span.first, 1, range.span.count),
                  .weights = parameters_.weights().slice(range.span.first, 1, range.span.count),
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
  const Tensor first_state = states_[0].at(range.span);
  if (config_.kind == Kind::adagrad) return backend_.adagrad({.update = args, .sum = first_state, .epsilon = epsilon});
  backend_.adam({.update = args,
                 .mean = first_state,
                 .variance = states_[1].at(range.span),
                 .beta1 = config_.beta1,
                 .beta2 = config_.beta2,
                 .epsilon = epsilon,
                 .first = range.span.first});
}

void Optimizer::update_by_muon(double rate) {
  for (const Range& range : ranges_) {
    if (!range.by_muon) continue;
    backend_.nesterov({.gradient = parameters_.gradients().slice(range.span.first, 1, range.span.count),
                       .mean = states_[0].at(range.span),
                       .status = status(),
                       .momentum = static_cast<float>(config_.momentum)});
  }
  muon_.value().run();
  for (const Range& range : ranges_) {
    if (range.by_muon) backend_.sgd(arguments_for(range, rate));
  }
}

std::vector<StateTensor> Optimizer::tensors() const {
  using Of = StateTensor::Of;
  std::vector<StateTensor> all;
  const auto add = [&](const std::string& prefix, Of of, DType type) {
    for (size_t index = 0; index < parameters_.trained().size(); ++index) {
      const Parameter& each = *parameters_.trained()[index];
      if (of == Of::second_state && muon_ && Orthogonalizer::takes(each)) continue;
      all.push_back({prefix + each.name, each.shape(), type, prefix.empty(), of, index});
    }
  };
  add("", average_ ? Of::average : Of::masters, DType::f32);
  const std::vector<std::string> prefixes = state_prefixes(config_.kind);
  for (size_t state = 0; state < prefixes.size(); ++state)
    add(prefixes[state], state == 0 ? Of::first_state : Of::second_state, states_[state].type());
  if (average_) add(trained_prefix, Of::masters, DType::f32);
  return all;
}

std::vector<StateTensor> Optimizer::tensors_in(const LazySnapshot& snapshot) const {
  const bool has_average = std::ranges::any_of(
      snapshot.optimizer, [](const LazyTensor& tensor) { return tensor.name.starts_with(trained_prefix); });
  std::vector<StateTensor> all = tensors();
  for (StateTensor& tensor : all) {
    if (tensor.of != StateTensor::Of::masters) continue;
    tensor.name = (has_average ? trained_prefix : "") + parameters_.trained()[tensor.parameter]->name;
    tensor.is_weight = !has_average;
  }
  return all;
}

const PartialBuffer& Optimizer::buffer_of(const StateTensor& tensor) const {
  if (tensor.of == StateTensor::Of::masters) return parameters_.masters();
  return tensor.of == StateTensor::Of::average ? average_
                                               : states_.at(tensor.of == StateTensor::Of::first_state ? 0 : 1);
}

void Optimizer::read(const StateTensor& tensor, const Span& span,
                     const std::function<void(int64_t, std::span<const float>)>& take) const {
  const int64_t offset = parameters_.trained()[tensor.parameter]->offset;
  buffer_of(tensor).for_each_held({offset + span.first, span.count}, [&](const Span& part, const Tensor& values) {
    take(part.first - offset, download_floats(backend_, values));
  });
}

void Optimizer::write(const StateTensor& tensor, int64_t first, std::span<const float> values) {
  const Parameter& parameter = *parameters_.trained()[tensor.parameter];
  if (tensor.of == StateTensor::Of::masters) return parameters_.put(parameter, first, values);
  const Span given{parameter.offset + first, std::ssize(values)};
  buffer_of(tensor).for_each_held(given, [&](const Span& part, const Tensor& held) {
    upload_floats(backend_, held, values.subspan(part.first - given.first, part.count));
  });
}

int64_t Optimizer::updates() const {
  UpdateStatus last;
  backend_.download(&last, status());
  return static_cast<int64_t>(last.updates);
}

void Optimizer::set_updates(int64_t updates) {
  const UpdateStatus last{.updates = static_cast<double>(updates)};
  backend_.upload(status(), &last);
}

int64_t Optimizer::snapshot_values() const {
  int64_t values = 0;
  for (const StateTensor& tensor : tensors()) values += LazyTensor{.shape = tensor.shape}.size();
  return values;
}

Snapshot Optimizer::save() const {
  Snapshot snapshot{.updates = updates()};
  for (const StateTensor& tensor : tensors()) {
    const Parameter& each = *parameters_.trained()[tensor.parameter];
    const Tensor values = buffer_of(tensor).at({each.offset, each.rows * each.cols}).slice(0, each.rows, each.cols);
    (tensor.is_weight ? snapshot.weights : snapshot.optimizer)
        .push_back({tensor.name, tensor.shape, download_floats(backend_, values), tensor.type});
  }
  return snapshot;
}

}  // namespace flowtrain::gpu
