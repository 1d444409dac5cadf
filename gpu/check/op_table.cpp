#include "gpu/check/op_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

namespace flowtrain::gpu {
namespace {

using Lengths = std::vector<int32_t>;
using Results = std::vector<Value>;

int64_t total(const Lengths& lengths) { return std::accumulate(lengths.begin(), lengths.end(), int64_t{0}); }

/// A case that uses its inputs twice checks that a second write to a gradient adds.
enum Uses : std::uint8_t { once = 1, twice = 2 };

template <class Op>
Results repeated(Uses uses, const Op& op) {
  Results results{op()};
  if (uses == twice) results.push_back(op());
  return results;
}

OpCase embed_case(const Lengths& lengths, int64_t vocabulary, int64_t dim, bool learned, Uses uses = once) {
  return {"embed",
          fmt::format("{} tokens of {} x {}, {}", total(lengths), vocabulary, dim, learned ? "learned" : "sinusoids"),
          [=](Step& step, Operands& make) {
            Parameter& table = make.matrix(vocabulary, dim);
            Parameter* positions = learned ? &make.matrix(std::ranges::max(lengths) + 1, dim) : nullptr;
            const Tokens tokens = make.tokens(lengths, vocabulary);
            return repeated(uses, [&] { return embed(step, tokens, table, {.scale = 3, .positions = positions}); });
          }};
}

OpCase linear_case(int64_t rows, int64_t in, int64_t out, Activation activation, Uses uses = once) {
  constexpr std::array names{"plain", "relu", "gelu"};
  return {"linear", fmt::format("{} x {} to {}, {}", rows, in, out, names.at(static_cast<size_t>(activation))),
          [=](Step& step, Operands& make) {
            // Near ReLU's kink, rounding would decide a whole term of the gradient. On these grids the products are
            // multiples of 1/32, and the bias keeps each sum 1/64 away from it.
            const float unit = activation == Activation::relu ? 1 : 0;
            Value x = make.value(rows, in, {unit / 2, 0});
            Parameter& weight = make.matrix(out, in, {unit / 16, 0});
            Parameter& bias = make.vector(out, {unit / 32, unit / 64});
            return repeated(uses, [&] { return linear(step, x, weight, bias, activation); });
          }};
}

struct SumShape {
  int64_t rows = 0;
  int64_t dim = 0;
  bool base = false;
  float dropout = 0;

  std::string name() const {
    return fmt::format("{} x {}, dropout {}{}", rows, dim, dropout, base ? ", with a base" : "");
  }
  Sum make(Operands& make) const { return {make.value(rows, dim), base ? make.value(rows, dim) : nullptr, dropout}; }
};

OpCase dropout_add_case(const SumShape& shape, Uses uses = once) {
  return {"dropout_add", shape.name(), [=](Step& step, Operands& make) {
            const Sum sum = shape.make(make);
            return repeated(uses, [&] { return dropout_add(step, sum); });
          }};
}

OpCase add_norm_case(const SumShape& shape, bool sum_is_used, Uses uses = once) {
  return {"add_norm", shape.name(), [=](Step& step, Operands& make) {
            const Sum sum = shape.make(make);
            Parameter& gain = make.vector(shape.dim);
            Parameter& bias = make.vector(shape.dim);
            Results results;
            for (int use = 0; use < uses; ++use) {
              const Normed out = add_norm(step, sum, gain, bias);
              results.push_back(out.normed);
              if (sum_is_used) results.push_back(out.sum);
            }
            return results;
          }};
}

struct AttentionShape {
  Lengths queries;
  Lengths keys;  ///< Empty for self-attention.
  int64_t heads = 1;
  int64_t head_dim = 0;
  bool causal = false;
  float dropout = 0;
};

OpCase attention_case(const AttentionShape& shape) {
  const std::string name =
      fmt::format("{} {} queries in {} sequences, {} heads of {}, dropout {}{}", total(shape.queries),
                  shape.keys.empty() ? "self" : "cross", shape.queries.size(), shape.heads, shape.head_dim,
                  shape.dropout, shape.causal ? ", causal" : "");
  const auto run = [=](Step& step, Operands& make) {
    const int64_t dim = shape.heads * shape.head_dim;
    const bool self = shape.keys.empty();
    Value q = make.value(total(shape.queries), self ? 3 * dim : dim);
    Value kv = self ? q : make.value(total(shape.keys), 2 * dim);
    const Sequences queries = make.sequences(shape.queries);
    return Results{attention(step, q, kv,
                             {.queries = queries,
                              .keys = self ? queries : make.sequences(shape.keys),
                              .heads = shape.heads,
                              .causal = shape.causal,
                              .dropout = shape.dropout})};
  };
  return {"attention", name, run};
}

OpCase linear_xent_case(int64_t rows, int64_t dim, int64_t vocabulary, float smoothing) {
  return {"linear_xent", fmt::format("{} x {} to {}, smoothing {}", rows, dim, vocabulary, smoothing),
          [=](Step& step, Operands& make) {
            Value x = make.value(rows, dim);
            Parameter& weight = make.matrix(vocabulary, dim);
            linear_xent(step, x, weight, make.loss(rows, vocabulary, smoothing));
            return Results{};
          }};
}

}  // namespace

std::vector<OpCase> op_table() {
  return {
      embed_case({1}, 3, 5, false),
      embed_case({7, 1, 30}, 11, 13, true, twice),
      embed_case({40, 25}, 301, 64, false, twice),
      embed_case({3, 9}, 7, 1032, true),
      embed_case(Lengths(130, 64), 3, 8, true),

      linear_case(1, 3, 5, Activation::none),
      linear_case(37, 19, 23, Activation::relu, twice),
      linear_case(35, 21, 11, Activation::gelu),
      linear_case(131, 32, 264, Activation::none, twice),
      linear_case(67, 40, 48, Activation::relu),
      linear_case(64, 24, 96, Activation::gelu, twice),
      linear_case(1, 8, 12, Activation::gelu),
      linear_case(3, 8, 2056, Activation::gelu),

      dropout_add_case({.rows = 5, .dim = 13, .dropout = 0.3F}, twice),
      dropout_add_case({.rows = 67, .dim = 40, .base = true, .dropout = 0.1F}, twice),
      dropout_add_case({.rows = 2, .dim = 2051, .base = true}),

      add_norm_case({.rows = 1, .dim = 7}, false),
      add_norm_case({.rows = 19, .dim = 37, .base = true, .dropout = 0.2F}, true, twice),
      add_norm_case({.rows = 150, .dim = 64, .base = true}, true),
      add_norm_case({.rows = 9, .dim = 768, .base = true, .dropout = 0.1F}, false, twice),
      add_norm_case({.rows = 3, .dim = 2056, .dropout = 0.1F}, true),

      attention_case({.queries = {1, 5, 2}, .heads = 3, .head_dim = 5}),
      attention_case({.queries = {17, 32, 3}, .heads = 2, .head_dim = 16, .causal = true}),
      attention_case({.queries = {128, 128}, .heads = 2, .head_dim = 32, .causal = true}),
      attention_case({.queries = {128}, .keys = {256}, .heads = 1, .head_dim = 8}),
      attention_case({.queries = {150, 33}, .heads = 1, .head_dim = 64, .causal = true}),
      attention_case({.queries = {9, 31}, .keys = {20, 4}, .heads = 2, .head_dim = 64}),
      attention_case({.queries = {70, 3, 20}, .keys = {5, 131, 20}, .heads = 1, .head_dim = 40}),
      attention_case({.queries = {3, 40}, .keys = {8, 75}, .heads = 2, .head_dim = 11, .causal = true}),
      attention_case({.queries = {35, 6}, .heads = 1, .head_dim = 128, .causal = true}),
      attention_case({.queries = {18}, .heads = 1, .head_dim = 136}),
      attention_case({.queries = {70, 12}, .heads = 2, .head_dim = 24, .causal = true, .dropout = 0.25F}),
      attention_case({.queries = {6, 19}, .keys = {23, 2}, .heads = 2, .head_dim = 48, .dropout = 0.1F}),

      linear_xent_case(1, 3, 2, 0),
      linear_xent_case(29, 13, 37, 0.1F),
      linear_xent_case(70, 16, 64, 0),
      linear_xent_case(5, 8, 4099, 0.2F),
  };
}

std::vector<OpCase> cases_for(const JobShapes& shapes) {
  constexpr int64_t most_tokens = 2048;
  const auto length = static_cast<int32_t>(shapes.length);
  const int64_t rows = std::max<int64_t>(1, std::min(shapes.tokens, most_tokens) / length) * length;
  std::vector cases{
      embed_case({length, length / 3 + 1}, std::min<int64_t>(shapes.vocabulary, 1000), shapes.dim, false),
      linear_case(rows, shapes.dim, 3 * shapes.dim, Activation::none),
      linear_case(rows, shapes.dim, shapes.dim, Activation::none, twice),
      linear_case(rows, shapes.dim, shapes.ffn, shapes.activation),
      linear_case(rows, shapes.ffn, shapes.dim, Activation::none),
      linear_xent_case(rows, shapes.dim, shapes.vocabulary, 0),
  };
  // Each kind of batch that cuDNN tells apart. It may decline very long sequences, yet take the job's shorter ones.
  for (const int32_t longest : std::set{length, std::min(length, 1024)}) {
    const int32_t whole_tiles = longest < 128 ? longest : longest / 128 * 128;
    for (const Lengths& lengths : {Lengths{whole_tiles, whole_tiles}, Lengths{longest, longest / 3 + 1, 1}}) {
      AttentionShape shape{
          .queries = lengths, .heads = shapes.heads, .head_dim = shapes.dim / shapes.heads, .causal = true};
      cases.push_back(attention_case(shape));
      shape.keys.assign(lengths.rbegin(), lengths.rend());
      shape.causal = false;
      if (shapes.has_source) cases.push_back(attention_case(shape));
    }
  }
  return cases;
}

}  // namespace flowtrain::gpu
