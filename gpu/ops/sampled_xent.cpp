#include "gpu/ops/sampled_xent.h"

#include <algorithm>
#include <cmath>

#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {
namespace {

/// A dense vector, with an element to a row.
Tensor as_column(const Tensor& vector) { return vector.slice(0, vector.cols, 1); }

Tensor corrections_of(Tape& tape, std::span<const int32_t> tokens, const Negatives& negatives) {
  std::vector<float> corrections(tokens.size());
  std::ranges::transform(tokens, corrections.begin(), [&](int32_t token) { return negatives.correction(token); });
  return tape.upload(corrections);
}

}  // namespace

Negatives::Negatives(int64_t count, int64_t vocabulary, const Random& random)
    : log_range_(std::log1p(static_cast<double>(vocabulary))) {
  if (count > vocabulary)
    throw std::invalid_argument(fmt::format("sampled_xent: {} negatives, of only {} tokens", count, vocabulary));
  uint64_t draws = 0;
  for (places_.reserve(count); std::ssize(tokens_) < count; ++draws) {
    const auto token = static_cast<int32_t>(
        std::min<int64_t>(vocabulary - 1, static_cast<int64_t>(std::expm1(random.uniform(draws) * log_range_))));
    if (places_.try_emplace(token, tokens_.size()).second) tokens_.push_back(token);
  }
  draws_ = static_cast<double>(draws);
}

int32_t Negatives::place_of(int32_t token) const {
  const auto found = places_.find(token);
  return found == places_.end() ? -1 : found->second;
}

float Negatives::correction(int32_t token) const {
  const double probability = std::log1p(1.0 / (token + 1)) / log_range_;
  return static_cast<float>(std::log(-std::expm1(draws_ * std::log1p(-probability))));
}

void sampled_xent(Tape& tape, Value x, Parameter& weight, Parameter& bias, const Loss& loss,
                  std::span<const int32_t> targets, const Negatives& negatives) {
  const int64_t rows = x->data.rows;
  const int64_t dim = weight.cols;
  expect_shape("sampled_xent: the input", x->data, std::ssize(targets), dim);

  Backend& backend = tape.backend();
  Arena& arena = tape.arena();
  const DType type = backend.compute_type();
  const Tensor ids = tape.upload(negatives.tokens());
  const Tensor table = arena.take(type, ids.cols, dim);
  const Tensor biases = arena.take(type, 1, ids.cols);
  backend.copy_rows({.from = weight.weight, .from_rows = ids, .to = table});
  backend.copy_rows({.from = as_column(bias.weight), .from_rows = ids, .to = as_column(biases)});
  std::vector<int32_t> places(targets.size());
  std::ranges::transform(targets, places.begin(), [&](int32_t token) { return negatives.place_of(token); });
  const Tensor hits = tape.upload(places);
  const Tensor corrections = corrections_of(tape, negatives.tokens(), negatives);
  const Tensor target_corrections = corrections_of(tape, targets, negatives);

  const int64_t most = backend.logit_rows(ids.cols);
  const int64_t chunk_rows = even_piece(rows, most);
  const Tensor chunk = arena.take(type, std::min(rows, most), ids.cols);
  const Tensor d_table = arena.take(DType::f32, ids.cols, dim);
  const Tensor d_biases = arena.take(DType::f32, 1, ids.cols);
  const Tensor d_target_rows = arena.take(type, rows, dim);
  const Tensor d_target_bias = arena.take(DType::f32, 1, rows);
  const Gradient d_x = tape.gradient_for(x);
  for (int64_t first = 0; first < rows; first += chunk_rows) {
    const int64_t count = std::min(chunk_rows, rows - first);
    const Tensor input = x->data.row_range(first, count);
    const Tensor d_input = d_x.tensor.row_range(first, count);
    const Tensor logits = chunk.row_range(0, count);
    backend.matmul({.a = input, .b = table, .transpose_b = true, .out = {logits}, .bias = biases});
    backend.sampled_xent({.x = input,
                          .table = weight.weight,
                          .bias = bias.weight,
                          .targets = loss.targets.col_range(first, count),
                          .target_corrections = target_corrections.col_range(first, count),
                          .logits = logits,
                          .corrections = corrections,
                          .hits = hits.col_range(first, count),
                          .gradient_scale = loss.scale,
                          .d_x = {d_input, d_x.add},
                          .d_target_rows = d_target_rows.row_range(first, count),
                          .d_target_bias = d_target_bias.col_range(first, count),
                          .totals = loss.totals});
    tape.lap("sampled_xent", Phase::forward);
    backend.matmul({.a = logits, .b = table, .out = {d_input, true}});
    backend.matmul({.a = logits, .transpose_a = true, .b = input, .out = {d_table, first > 0}});
    backend.bias_activation_backward({.d_out = logits, .d_bias = {d_biases, first > 0}});
    tape.lap("sampled_xent", Phase::backward);
  }

  const Tensor d_weight = tape.gradient_to_add_to(weight);
  const Tensor d_bias = as_column(tape.gradient_to_add_to(bias));
  backend.embed_backward({.ids = ids, .d_out = d_table, .d_table = d_weight});
  backend.embed_backward({.ids = loss.targets, .d_out = d_target_rows, .d_table = d_weight});
  backend.embed_backward({.ids = ids, .d_out = as_column(d_biases), .d_table = d_bias});
  backend.embed_backward({.ids = loss.targets, .d_out = as_column(d_target_bias), .d_table = d_bias});
  for (const Tensor& tensor : {table, chunk, d_table, d_target_rows}) arena.recycle(tensor);
  tape.record("sampled_xent", {.parameters = {&weight, &bias}});
}

}  // namespace flowtrain::gpu
