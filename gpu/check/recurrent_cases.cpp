#include <fmt/format.h>

#include <numeric>

#include "gpu/check/op_table.h"
#include "gpu/ops/recurrent.h"
#include "gpu/ops/sampled_xent.h"
#include "gpu/ops/spelling.h"

namespace flowtrain::gpu {
namespace {

using Results = std::vector<Value>;

struct LayerShape {
  std::vector<int32_t> lengths;
  int64_t input = 0;
  int64_t dim = 0;
  int64_t projection = 0;
  bool carries = false;
  int uses = 1;
  LstmOptions options;
};

OpCase layer_case(const std::string& op, const LayerShape& shape) {
  const auto run = [=](Tape& tape, Operands& make) {
    const bool is_gru = op == "gru";
    const int64_t gates = (is_gru ? 3 : 4) * shape.dim;
    const int64_t hidden = shape.projection != 0 ? shape.projection : shape.dim;
    std::vector<int32_t> offsets(shape.lengths.size() + 1);
    std::partial_sum(shape.lengths.begin(), shape.lengths.end(), offsets.begin() + 1);
    Value x = make.value(offsets.back(), shape.input);
    const RecurrentWeights weights{&make.matrix(gates, shape.input), &make.vector(gates), &make.matrix(gates, hidden),
                                   is_gru ? &make.vector(gates) : nullptr,
                                   shape.projection != 0 ? &make.matrix(hidden, shape.dim) : nullptr};
    const auto count = static_cast<int32_t>(shape.lengths.size());
    Slots slots;
    for (int32_t sequence = 0; shape.carries && sequence < count; ++sequence) {
      slots.from.push_back(count - sequence);
      slots.to.push_back(sequence);
    }
    const Timeline timeline(tape, offsets, slots);
    const RecurrentState state{make.constant(count + 1, hidden, tape.backend().compute_type()),
                               make.constant(count + 1, shape.dim, DType::f32)};
    Results results;
    for (int use = 0; use < shape.uses; ++use) {
      results.push_back(is_gru ? gru(tape, x, weights, timeline, state)
                               : lstm(tape, x, weights, timeline, state, shape.options));
    }
    make.report("the hidden state", download_floats(tape.backend(), state.hidden));
    make.report("the cell", download_floats(tape.backend(), state.cell));
    return results;
  };
  return {op,
          fmt::format("[{}] x {} to {}{}{}{}", fmt::join(shape.lengths, ", "), shape.input, shape.dim,
                      shape.projection != 0 ? fmt::format(" to {}", shape.projection) : "",
                      shape.carries ? ", carried" : "", shape.options.cell_clip > 0 ? ", clipped" : ""),
          run};
}

/// On these grids, sums are exact on every device. So all agree on which window responds most, and on ReLU's kink.
OpCase char_cnn_case(const std::vector<int32_t>& lengths, int64_t dim,
                     const std::vector<SpellingConfig::Filter>& filters, bool tanh) {
  const auto run = [=](Tape& tape, Operands& make) {
    constexpr int32_t padding = 12;
    CharCnn network{
        .table = &make.matrix(padding + 1, dim, {1.0F / 128}), .length = 7, .padding = padding, .tanh = tanh};
    for (const auto& [width, count] : filters) {
      network.filters.push_back({&make.matrix(count, width * dim, {1.0F / 128}), &make.vector(count, {1.0F / 128})});
    }
    PackedTokens words;
    for (const int32_t length : lengths) {
      for (int32_t at = 0; at < length; ++at)
        words.ids.push_back(static_cast<int32_t>(Random(1, "spelling").below(words.ids.size(), padding)));
      words.end_sequence();
    }
    return Results{char_cnn(tape, words, network)};
  };
  return {"char_cnn",
          fmt::format("{} words, {} filters over {}, {}, pooled", lengths.size(), filters.size(), dim,
                      tanh ? "tanh" : "relu"),
          run};
}

OpCase gate_case(int64_t rows, int64_t dim) {
  return {"gate", fmt::format("{} x {}", rows, dim), [=](Tape& tape, Operands& make) {
            Value x = make.value(rows, dim);
            Results results;
            for (int use = 0; use < 2; ++use) {
              Value open = make.value(rows, dim);
              results.push_back(gate(tape, open, make.value(rows, dim), x));
            }
            return results;
          }};
}

OpCase look_up_case(int32_t rows, int64_t words, int64_t dim) {
  return {"look_up", fmt::format("{} of {} x {}", rows, words, dim), [=](Tape& tape, Operands& make) {
            Value x = make.value(words, dim);
            return Results{look_up(tape, x, make.tokens({rows}, words)),
                           look_up(tape, x, make.tokens({rows / 2}, words))};
          }};
}

OpCase sampled_xent_case(int64_t rows, int64_t dim, int64_t vocabulary, int64_t count) {
  return {"sampled_xent", fmt::format("{} x {} to {} of {}", rows, dim, count, vocabulary),
          [=](Tape& tape, Operands& make) {
            Value x = make.value(rows, dim);
            Parameter& weight = make.matrix(vocabulary, dim);
            Parameter& bias = make.vector(vocabulary);
            const Loss loss = make.loss(rows, vocabulary, 0);
            std::vector<int32_t> targets(rows);
            tape.backend().download(targets.data(), loss.targets);
            for (const uint64_t seed : {1, 2}) {
              sampled_xent(tape, x, weight, bias, loss, targets,
                           Negatives(count, vocabulary, Random(seed, "negatives")));
            }
            return Results{};
          }};
}

}  // namespace

std::vector<OpCase> recurrent_cases() {
  return {
      layer_case("lstm", {.lengths = {1}, .input = 3, .dim = 5, .carries = true}),
      layer_case("lstm", {.lengths = {2, 5, 1, 5}, .input = 7, .dim = 19, .uses = 2}),
      layer_case("lstm",
                 {.lengths = {4, 4, 4}, .input = 16, .dim = 40, .carries = true, .options = {.forget_bias = 1}}),
      layer_case("lstm", {.lengths = {3, 1, 4}, .input = 8, .dim = 24, .projection = 8, .carries = true}),
      layer_case(
          "lstm",
          {.lengths = {2, 3}, .input = 4, .dim = 5, .projection = 3, .carries = true, .options = {1, 0.75F, 0.25F}}),

      layer_case("gru", {.lengths = {1}, .input = 3, .dim = 5, .carries = true}),
      layer_case("gru", {.lengths = {2, 5, 1, 5}, .input = 7, .dim = 19, .uses = 2}),
      layer_case("gru", {.lengths = {4, 4, 4}, .input = 16, .dim = 40, .carries = true}),

      char_cnn_case({3, 7, 1}, 3, {{1, 2}, {3, 5}}, false),
      char_cnn_case({2, 6}, 8, {{2, 8}, {7, 8}}, true),

      gate_case(3, 13),
      gate_case(9, 40),
      look_up_case(9, 4, 5),
      look_up_case(30, 11, 24),

      sampled_xent_case(1, 3, 4, 4),
      sampled_xent_case(29, 13, 97, 21),
      sampled_xent_case(7, 16, 5000, 2056),
  };
}

}  // namespace flowtrain::gpu
