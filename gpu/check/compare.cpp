#include "gpu/check/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "gpu/optim/optimizer.h"

namespace flowtrain::gpu {
namespace {

double norm(const std::vector<float>& values) {
  return std::sqrt(
      std::accumulate(values.begin(), values.end(), 0.0, [](double sum, double x) { return sum + x * x; }));
}

std::vector<HostTensor> run_optimizer(Backend& backend, const OptimizerConfig& config) {
  Parameters parameters;
  std::vector all{&parameters.matrix("matrix", 37, 61), &parameters.gain("gain", 13)};
  if (config.kind == OptimizerConfig::Kind::muon) {
    all.push_back(&parameters.matrix("fused", 88, 40, Parameter::Role::hidden));
    all.back()->parts = {72, 16};
    all.push_back(&parameters.matrix("odd", 19, 45, Parameter::Role::hidden));
  }
  parameters.allocate(backend);
  parameters.initialize({.kind = Init::Kind::uniform, .scale = 1}, 1);
  Optimizer optimizer(backend, parameters, config);

  std::vector<float> statuses;
  for (const float size : {0.01F, 1.0F, INFINITY, 0.1F}) {
    for (Parameter* parameter : all) {
      const Random random = Random(statuses.size(), "gradient").fork(parameter->name);
      upload_floats(backend, Tape::gradient_for(*parameter).tensor,
                    random_floats(random, parameter->rows * parameter->cols, size));
    }
    optimizer.update(0.5);
    UpdateStatus status;
    backend.download(&status, optimizer.status());
    statuses.insert(statuses.end(), {static_cast<float>(status.scale), static_cast<float>(status.updates)});
  }

  std::vector<HostTensor> tensors = optimizer.save().optimizer;
  tensors.push_back({"the status", {}, statuses});
  tensors.push_back(
      {"the masters", {}, download_floats(backend, parameters.masters().at({0, parameters.weights().cols}))});
  tensors.push_back({"the weights", {}, download_floats(backend, parameters.weights())});
  optimizer.choose_weights(false);
  tensors.push_back({"the average", {}, download_floats(backend, all.front()->weight)});
  return tensors;
}

std::vector<HostTensor> measure_in_parts(Backend& backend) {
  const DeviceBuffer gradient(backend, DType::f32, 4099);
  const DeviceBuffer squares(backend, DType::f64, 1);
  const DeviceBuffer status(backend, DType::f64, sizeof(UpdateStatus) / sizeof(double));
  upload_floats(backend, gradient.tensor(), random_floats(Random(1, "parts"), gradient.tensor().cols));
  for (const Span& part : {Span{0, 4096}, Span{4097, 2}})
    backend.gradient_norm(
        {.gradient = gradient.tensor().slice(part.first, 1, part.count), .squares = squares.tensor()});
  backend.gradient_norm({.clip = 1, .status = status.tensor(), .squares = squares.tensor()});
  UpdateStatus decided;
  backend.download(&decided, status.tensor());
  return {{"the norm", {}, {static_cast<float>(decided.gradient_norm)}},
          {"the scale", {}, {static_cast<float>(decided.scale)}}};
}

/// Only matrices too large for a quick check have several bands in Muon's iteration on a GPU.
std::vector<HostTensor> mirror_bands(Backend& backend) {
  std::vector<HostTensor> results;
  for (const int64_t side : {136, 75}) {
    const DeviceBuffer from(backend, DType::f32, side * side);
    const DeviceBuffer to(backend, backend.compute_type(), side * side);
    upload_floats(backend, from.tensor(), random_floats(Random(side, "bands"), side * side));
    backend.scale_and_shift({.from = from.tensor().slice(0, side, side),
                             .factor = 2,
                             .diagonal = 8,
                             .band = padded_rows,
                             .to = to.tensor().slice(0, side, side)});
    results.push_back({"the result", {}, download_floats(backend, to.tensor())});
  }
  return results;
}

}  // namespace

CaseResult run_case(Backend& backend, const OpCase& op_case, const Operands::Nudge& nudge) {
  Arena arena(backend);
  Tape tape(backend, arena, {.training = true, .dropout = Random(1, "dropout")});
  Operands operands(tape, nudge);
  CaseResult result;
  for (Value value : op_case.run(tape, operands)) {
    const std::vector<float> weights =
        random_floats(Random(result.outputs.size(), "weighting"), value->data.rows * value->data.cols);
    upload_floats(backend, tape.gradient_for(value).tensor, weights);
    const HostTensor& output = result.outputs.emplace_back(HostTensor{"output " + std::to_string(result.outputs.size()),
                                                                      {value->data.rows, value->data.cols},
                                                                      download_floats(backend, value->data)});
    for (size_t i = 0; i < weights.size(); ++i) result.objective += static_cast<double>(weights[i]) * output.values[i];
  }
  tape.backward();
  result.gradients = operands.gradients();
  std::ranges::copy(operands.reports(), std::back_inserter(result.outputs));

  const LossTotals totals = operands.totals();
  result.objective += Operands::loss_scale * totals.loss;
  // One tensor, so that a tie that rounding breaks the other way is a small error.
  result.outputs.push_back(
      {"the loss totals",
       {3},
       {static_cast<float>(totals.loss), static_cast<float>(totals.nll), static_cast<float>(totals.correct)}});
  return result;
}

std::vector<Comparison> comparisons(const std::vector<OpCase>& cases) {
  std::vector<Comparison> all;
  for (const OpCase& op_case : cases) {
    const auto compute = [op_case](Backend& backend) {
      CaseResult result = run_case(backend, op_case);
      std::ranges::move(result.gradients, std::back_inserter(result.outputs));
      return std::move(result.outputs);
    };
    all.push_back({op_case.op, op_case.name(), compute, false, op_case.feature});
  }
  return all;
}

std::vector<Comparison> all_comparisons() {
  std::vector<Comparison> all = comparisons(op_table());
  const auto add = [&](const char* name, const OptimizerConfig& config) {
    all.push_back({"optimizer", std::string("optimizer, ") + name,
                   [config](Backend& backend) { return run_optimizer(backend, config); }, false, name});
  };
  add("adam", {.kind = OptimizerConfig::Kind::adam, .weight_decay = 0.1, .clip = 1});
  add("adamw",
      {.kind = OptimizerConfig::Kind::adamw, .beta1 = 0.8, .beta2 = 0.95, .epsilon = 1e-2, .weight_decay = 0.3});
  add("sgd", {.kind = OptimizerConfig::Kind::sgd, .weight_decay = 0.1, .clip = 10});
  add("adagrad", {.kind = OptimizerConfig::Kind::adagrad, .weight_decay = 0.1, .clip = 5, .initial_accumulator = 0.1});
  add("ema", {.kind = OptimizerConfig::Kind::adam, .clip = 5, .ema = 0.22});
  all.push_back({"optimizer", "the norm of a gradient in parts", measure_in_parts, false, "shard"});
  const OptimizerConfig narrow{.kind = OptimizerConfig::Kind::adamw, .weight_decay = 0.1, .narrow_state = true};
  all.push_back({"narrow_state", "optimizer, adamw with its state in bf16",
                 [narrow](Backend& backend) { return run_optimizer(backend, narrow); }, true});
  const OptimizerConfig muon{
      .kind = OptimizerConfig::Kind::muon, .weight_decay = 0.1, .clip = 5, .adamw_share = 0.1, .vector_share = 0.2};
  all.push_back({"muon", "optimizer, muon", [muon](Backend& backend) { return run_optimizer(backend, muon); }});
  all.push_back({"muon", "scale_and_shift, with mirrored bands", mirror_bands});
  return all;
}

double relative_error(const std::vector<float>& got, const std::vector<float>& wanted) {
  std::vector<float> difference(got.size());
  std::ranges::transform(got, wanted, difference.begin(), std::minus());
  const double error = norm(difference);
  if (!std::isfinite(error) || got.size() != wanted.size()) return NAN;
  return error == 0 ? 0 : error / norm(wanted);
}

double compare(const Comparison& comparison, Backend& tested, Backend& reference) {
  const bool rough =
      comparison.rough || tested.compute_type() == DType::bf16 || reference.compute_type() == DType::bf16;
  const double tolerance = rough ? 1.5e-2 : 1e-4;
  const std::vector<HostTensor> got = comparison.compute(tested);
  const std::vector<HostTensor> wanted = comparison.compute(reference);
  double largest = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const double error = relative_error(got[i].values, wanted[i].values);
    if (!(error <= tolerance)) {
      throw std::runtime_error(fmt::format("{}: {} has a relative error of {:.2g}, where {} is allowed",
                                           comparison.name, got[i].name, error, tolerance));
    }
    largest = std::max(largest, error);
  }
  return largest;
}

}  // namespace flowtrain::gpu
