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
          [=](Tape& tape, Operands& make) {
            Parameter& table = make.matrix(vocabulary, dim);
            Parameter* positions = learned ? &make.matrix(std::ranges::max(lengths) + 1, dim) : nullptr;
            const Tokens tokens = make.tokens(lengths, vocabulary);
            return repeated(uses, [&] { return embed(tape, tokens, table, {.scale = 3, .positions = positions}); });
          }};
}

OpCase embed_tokens_case(int64_t rows, int64_t vocabulary, int64_t dim) {
  return {"embed", fmt::format("{} tokens of {} x {}, no positions", rows, vocabulary, dim),
          [=](Tape& tape, Operands& make) {
            Parameter& table = make.matrix(vocabulary, dim);
            const Tokens tokens = make.tokens({static_cast<int32_t>(rows)}, vocabulary);
            return repeated(twice, [&] { return embed(tape, tokens, table, {.tokens_only = true}); });
          }};
}

OpCase take_rows_case(int64_t rows, int64_t dim, const std::vector<int32_t>& taken) {
  return {"take_rows", fmt::format("{} of {} x {}", taken.size(), rows, dim), [=](Tape& tape, Operands& make) {
            Value x = make.value(rows, dim);
            return Results{take_rows(tape, x, tape.upload(taken))};
          }};
}

enum Bias : std::uint8_t { with_bias, no_bias };

OpCase linear_case(int64_t rows, int64_t in, int64_t out, Activation activation, Uses uses = once,
                   Bias has = with_bias) {
  constexpr std::array names{"plain", "relu", "gelu", "swiglu", "swish"};
  const auto run = [=](Tape& tape, Operands& make) {
    // Near ReLU's kink, rounding would decide a whole term of the gradient. On these grids the products are multiples
    // of 1/32, and the bias keeps each sum 1/64 away from it. With no bias, they are odd multiples of 1/128 and sums
    // are exact, so that back ends agree even on the kink. An odd number of them never falls on it.
    const float unit = activation == Activation::relu ? 1 : 0;
    const float odd = has == no_bias ? unit : 0;
    Value x = make.value(rows, in, {unit / 2, odd / 4});
    Parameter& weight = make.matrix(out, in, {unit / 16, odd / 32});
    Parameter* bias = has == with_bias ? &make.vector(out, {unit / 32, unit / 64}) : nullptr;
    return repeated(uses, [&] { return linear(tape, x, weight, bias, activation); });
  };
  return {"linear",
          fmt::format("{} x {} to {}, {}{}", rows, in, out, names.at(static_cast<size_t>(activation)),
                      has == no_bias ? ", no bias" : ""),
          run, activation == Activation::swiglu ? "swiglu" : ""};
}

OpCase logits_case(int64_t rows, int64_t dim, int64_t vocabulary, Bias has = no_bias) {
  return {"linear",
          fmt::format("{} x {} to {} logits{}", rows, dim, vocabulary, has == with_bias ? ", with a bias" : ""),
          [=](Tape& tape, Operands& make) {
            const DType type = tape.backend().compute_type();
            Result x{make.constant(rows, dim, type)};
            const Tensor padded = make.constant(round_up(vocabulary, padded_rows), dim, type);
            const Parameter weight{.rows = vocabulary, .cols = dim, .weight = padded.row_range(0, vocabulary)};
            const Parameter bias{.weight = make.constant(1, padded.rows, type)};
            make.report("the logits",
                        download_floats(tape.backend(), logits(tape, &x, weight, has == with_bias ? &bias : nullptr)));
            return Results{};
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
  return {"dropout_add", shape.name(), [=](Tape& tape, Operands& make) {
            const Sum sum = shape.make(make);
            return repeated(uses, [&] { return dropout_add(tape, sum); });
          }};
}

/// Without a bias, an RMS norm.
OpCase add_norm_case(const SumShape& shape, bool sum_is_used, Uses uses = once, Bias has = with_bias) {
  return {"add_norm", shape.name() + (has == no_bias ? ", rms" : ""),
          [=](Tape& tape, Operands& make) {
            const Sum sum = shape.make(make);
            Parameter& gain = make.vector(shape.dim);
            Parameter* bias = has == with_bias ? &make.vector(shape.dim) : nullptr;
            Results results;
            for (int use = 0; use < uses; ++use) {
              const Normed out = add_norm(tape, sum, gain, bias, has == with_bias ? 1e-5F : 0.1F);
              results.push_back(out.normed);
              if (sum_is_used) results.push_back(out.sum);
            }
            return results;
          },
          has == no_bias ? "rms" : ""};
}

/// One more head follows, which must stay as it is.
OpCase rotate_case(const std::vector<int32_t>& positions, int64_t heads, int64_t head_dim) {
  return {"rotate", fmt::format("{} rows, {} heads of {}", positions.size(), heads, head_dim),
          [=](Tape& tape, Operands& make) {
            std::vector<float> frequencies(head_dim / 2);
            for (size_t i = 0; i < frequencies.size(); ++i) frequencies[i] = 1 / static_cast<float>(1 + i * i);
            Value x = make.value(std::ssize(positions), (heads + 1) * head_dim);
            rotate(tape, x, heads * head_dim, tape.upload(positions), tape.upload(frequencies));
            return Results{x};
          }};
}

struct AttentionShape {
  Lengths queries;
  Lengths keys;  ///< Empty for self-attention.
  int64_t heads = 1;
  int64_t head_dim = 0;
  bool causal = false;
  float dropout = 0;
  int64_t kv_heads = 0;

  int64_t dim() const { return heads * head_dim; }
  int64_t kv_dim() const { return kv_heads == 0 ? dim() : kv_heads * head_dim; }
  std::string heads_name() const {
    return fmt::format("{} heads of {}{}", heads, head_dim, kv_heads == 0 ? "" : fmt::format(", {} of keys", kv_heads));
  }
};

OpCase attention_case(const AttentionShape& shape) {
  const std::string name = fmt::format("{} {} queries in {} sequences, {}, dropout {}{}", total(shape.queries),
                                       shape.keys.empty() ? "self" : "cross", shape.queries.size(), shape.heads_name(),
                                       shape.dropout, shape.causal ? ", causal" : "");
  const auto run = [=](Tape& tape, Operands& make) {
    const bool self = shape.keys.empty();
    Value q = make.value(total(shape.queries), shape.dim() + (self ? 2 * shape.kv_dim() : 0));
    Value kv = self ? q : make.value(total(shape.keys), 2 * shape.kv_dim());
    const Sequences queries = make.sequences(shape.queries);
    return Results{attention(tape, q, kv,
                             {.queries = queries,
                              .keys = self ? queries : make.sequences(shape.keys),
                              .heads = shape.heads,
                              .kv_heads = shape.kv_heads,
                              .causal = shape.causal,
                              .dropout = shape.dropout})};
  };
  return {"attention", name, run, shape.kv_heads != 0 ? "kv_heads" : ""};
}

/// One query for each of `shape.keys`, which are the lengths of the runs. Where slots are listed, each query also
/// brings a new key, as in self-attention.
OpCase cached_attention_case(const AttentionShape& shape, int64_t listed) {
  const int64_t queries = std::ssize(shape.keys);
  const auto run = [=](Tape& tape, Operands& make) {
    const int64_t old_slots = total(shape.keys);
    std::vector<int32_t> runs;
    std::vector<int32_t> lists;
    std::vector<int32_t> new_slots;
    for (int64_t query = 0; query < queries; ++query) {
      runs.insert(runs.end(), {static_cast<int32_t>(old_slots - shape.keys[query]) / 2, shape.keys[query]});
      new_slots.push_back(static_cast<int32_t>(old_slots + queries - 1 - query));
      for (int64_t i = 0; i < listed; ++i) {
        lists.push_back(i == 0 ? new_slots.back()
                        : i + query >= listed
                            ? -1
                            : static_cast<int32_t>((7 * i + query) % std::max<int64_t>(1, old_slots + queries)));
      }
    }
    const DType type = tape.backend().compute_type();
    const KeyCache cache{.layers = {make.constant(old_slots + queries, 2 * shape.kv_dim(), type)},
                         .new_slots = tape.upload(new_slots),
                         .seen = {.runs = tape.upload(runs),
                                  .listed = listed > 0 ? tape.upload(lists).slice(0, queries, listed) : Tensor{},
                                  .longest = std::ranges::max(shape.keys) + listed}};
    Result q{make.constant(queries, shape.dim() + (listed > 0 ? 2 * shape.kv_dim() : 0), type)};
    return Results{attention(tape, &q, listed > 0 ? &q : nullptr,
                             {.heads = shape.heads, .kv_heads = shape.kv_heads, .cache = &cache})};
  };
  return {"cached_attention", fmt::format("{} queries, {}, {} listed", queries, shape.heads_name(), listed), run};
}

void report_candidates(Tape& tape, const Tensor& found, Operands& make) {
  std::vector<Candidate> candidates(found.cols / 2);
  tape.backend().download(candidates.data(), found);
  std::vector<float> tokens;
  std::vector<float> log_probabilities;
  for (const Candidate& candidate : candidates) {
    tokens.push_back(static_cast<float>(candidate.token));
    log_probabilities.push_back(candidate.log_probability);
  }
  make.report("the tokens", std::move(tokens));
  make.report("their log-probabilities", std::move(log_probabilities));
}

/// The logits have bf16's few digits, so a large vocabulary has many ties.
OpCase top_tokens_case(int64_t rows, int64_t vocabulary, int64_t count) {
  const auto run = [=](Tape& tape, Operands& make) {
    const Tensor found = tape.arena().take(DType::i32, 1, 2 * rows * count);
    tape.backend().top_tokens({make.constant(rows, vocabulary, DType::f32), count, found});
    report_candidates(tape, found, make);
    return Results{};
  };
  return {"top_tokens", fmt::format("{} of {} x {}", count, rows, vocabulary), run};
}

/// Three tokens share each row's weight beside a banned one, and the uniforms lie far from where a token's weight ends.
OpCase draw_tokens_case(int64_t vocabulary) {
  const auto run = [=](Tape& tape, Operands& make) {
    const std::vector<float> uniforms{0.1F, 0.5F, 0.9F};
    std::vector<float> values(uniforms.size() * vocabulary, -40);
    for (size_t place = 0; place < values.size(); place += vocabulary) {
      for (const int64_t token : {int64_t{0}, int64_t{1}, vocabulary / 2, vocabulary - 1})
        values[place + token] = token == 0 ? 3 : 1;
    }
    const Tensor found = tape.arena().take(DType::i32, 1, 2 * std::ssize(uniforms));
    tape.backend().draw_tokens({tape.upload(values).slice(0, std::ssize(uniforms), vocabulary), tape.upload(uniforms),
                                tape.upload(std::vector<int32_t>{0}), 0.7F, found});
    report_candidates(tape, found, make);
    return Results{};
  };
  return {"draw_tokens", fmt::format("of {}", vocabulary), run};
}

OpCase listed_logits_case(int64_t dim, DType stored, Bias has) {
  const auto run = [=](Tape& tape, Operands& make) {
    const DType type = tape.backend().compute_type();
    Result x{make.constant(3, dim, type)};
    const Parameter weight{
        .rows = 11, .cols = dim, .weight = make.constant(11, dim, stored == DType::f32 ? type : stored)};
    const Parameter bias{.weight = make.constant(1, 11, type)};
    const Shortlists lists{tape.upload(std::vector<int32_t>{0, 2, 3, 7, 9, 10, 4, 5, -1, -1, -1, -1}).slice(0, 2, 6),
                           tape.upload(std::vector<int32_t>{1, 0, 1})};
    std::vector<float> values =
        download_floats(tape.backend(), logits(tape, &x, weight, has == with_bias ? &bias : nullptr, lists));
    std::ranges::replace(values, -INFINITY, -9);
    make.report("the logits", std::move(values));
    return Results{};
  };
  return {"listed_logits", fmt::format("of {} channels{}", dim, stored == DType::f32 ? "" : " in bf16"), run};
}

OpCase linear_xent_case(int64_t rows, int64_t dim, int64_t vocabulary, float smoothing, Bias has = no_bias) {
  return {"linear_xent",
          fmt::format("{} x {} to {}, smoothing {}{}", rows, dim, vocabulary, smoothing,
                      has == with_bias ? ", with a bias" : ""),
          [=](Tape& tape, Operands& make) {
            Value x = make.value(rows, dim);
            Parameter& weight = make.matrix(vocabulary, dim);
            Loss loss = make.loss(rows, vocabulary, smoothing);
            loss.row_losses = tape.arena().take(DType::f32, 1, rows);
            linear_xent(tape, x, weight, loss, has == with_bias ? &make.vector(vocabulary) : nullptr);
            make.report("the rows' losses", download_floats(tape.backend(), loss.row_losses));
            return Results{};
          }};
}

}  // namespace

std::vector<OpCase> op_table() {
  std::vector cases{
      embed_case({1}, 3, 5, false),
      embed_case({7, 1, 30}, 11, 13, true, twice),
      embed_case({40, 25}, 301, 64, false, twice),
      embed_case({3, 9}, 7, 1032, true),
      embed_case(Lengths(130, 64), 3, 8, true),
      embed_tokens_case(9, 5, 13),
      embed_tokens_case(70, 31, 40),

      take_rows_case(1, 5, {0}),
      take_rows_case(6, 2056, {4, 0, 3}),

      linear_case(1, 3, 5, Activation::none),
      linear_case(37, 19, 23, Activation::relu, twice),
      linear_case(35, 21, 11, Activation::gelu),
      linear_case(131, 32, 264, Activation::none, twice),
      linear_case(67, 40, 48, Activation::relu),
      linear_case(64, 24, 96, Activation::gelu, twice),
      linear_case(1, 8, 12, Activation::gelu),
      linear_case(3, 8, 2056, Activation::gelu),
      linear_case(9, 16, 24, Activation::none, twice, no_bias),
      linear_case(5, 7, 8, Activation::relu, once, no_bias),
      linear_case(9, 16, 24, Activation::gelu, once, no_bias),
      linear_case(7, 5, 26, Activation::swiglu, twice),
      linear_case(70, 16, 80, Activation::swiglu, once, no_bias),
      logits_case(1, 5, 3),
      logits_case(6, 16, 70),
      logits_case(3, 8, 70, with_bias),

      dropout_add_case({.rows = 5, .dim = 13, .dropout = 0.3F}, twice),
      dropout_add_case({.rows = 67, .dim = 40, .base = true, .dropout = 0.1F}, twice),
      dropout_add_case({.rows = 2, .dim = 2051, .base = true}),

      add_norm_case({.rows = 1, .dim = 7}, false),
      add_norm_case({.rows = 19, .dim = 37, .base = true, .dropout = 0.2F}, true, twice),
      add_norm_case({.rows = 150, .dim = 64, .base = true}, true),
      add_norm_case({.rows = 9, .dim = 768, .base = true, .dropout = 0.1F}, false, twice),
      add_norm_case({.rows = 3, .dim = 2056, .dropout = 0.1F}, true),
      add_norm_case({.rows = 19, .dim = 37, .base = true, .dropout = 0.2F}, true, twice, no_bias),
      add_norm_case({.rows = 5, .dim = 576}, false, once, no_bias),

      rotate_case({0, 1, 2}, 1, 2),
      rotate_case({5, 0, 131071, 977, 40000}, 3, 6),
      rotate_case({0, 1, 2, 3, 4, 5, 6, 7, 0, 1}, 2, 64),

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
      attention_case({.queries = {17, 3}, .heads = 4, .head_dim = 16, .causal = true, .kv_heads = 2}),
      attention_case({.queries = {2, 7}, .keys = {9, 1}, .heads = 3, .head_dim = 5, .kv_heads = 1}),
      attention_case({.queries = {140, 66}, .heads = 3, .head_dim = 8, .causal = true, .dropout = 0.1F, .kv_heads = 1}),

      cached_attention_case({.keys = {1}, .heads = 1, .head_dim = 3}, 0),
      cached_attention_case({.keys = {37, 2, 9}, .heads = 2, .head_dim = 64}, 0),
      cached_attention_case({.keys = {1, 20}, .heads = 6, .head_dim = 11, .kv_heads = 2}, 5),
      cached_attention_case({.keys = {6}, .heads = 1, .head_dim = 256}, 1),

      top_tokens_case(1, 3, 3),
      top_tokens_case(5, 37, 1),
      top_tokens_case(2, 9001, 5),
      draw_tokens_case(5),
      draw_tokens_case(1031),
      listed_logits_case(5, DType::f32, with_bias),
      listed_logits_case(72, DType::bf16, no_bias),

      linear_xent_case(1, 3, 2, 0),
      linear_xent_case(29, 13, 37, 0.1F),
      linear_xent_case(70, 16, 64, 0),
      linear_xent_case(5, 8, 4099, 0.2F),
      linear_xent_case(21, 16, 75, 0, with_bias),
  };
  std::ranges::move(recurrent_cases(), std::back_inserter(cases));
  std::ranges::move(fine_tuning_cases(), std::back_inserter(cases));
  std::ranges::move(translation_cases(), std::back_inserter(cases));
  return cases;
}

bool JobShapes::uses(const std::string& op, const std::string& feature) const {
  const auto among = [&](std::initializer_list<std::string_view> ops) { return std::ranges::count(ops, op) > 0; };
  if (!feature.empty() && !has(feature)) return false;
  if (among({"add_norm", "attention"})) return !recurrent();
  if (op == "cached_attention") return !recurrent() && has("search");
  if (op == "top_tokens") return has("search");
  if (among({"draw_tokens", "listed_logits"})) return has("sampling_and_shortlists");
  if (among({"norm_heads", "rotate", "lora", "narrow_weights", "narrow_state", "ssru", "muon", "align", "swish", "lstm",
             "gru"}))
    return has(op);
  return traits().reads_spelling || !among({"char_cnn", "gate", "look_up", "sampled_xent"});
}

OpCase typical_attention(const JobShapes& shapes) {
  const auto longest = static_cast<int32_t>(std::min<int64_t>(shapes.length, 1024));
  const bool dense = shapes.equal_lengths && shapes.length % 128 == 0;
  return attention_case({.queries = {longest, dense ? longest : longest / 3 + 1},
                         .heads = shapes.heads,
                         .head_dim = shapes.head_dim != 0 ? shapes.head_dim : shapes.dim / shapes.heads,
                         .causal = true,
                         .kv_heads = shapes.kv_heads});
}

std::vector<OpCase> cases_for(const JobShapes& shapes) {
  constexpr int64_t most_tokens = 2048;
  const auto length = static_cast<int32_t>(shapes.length);
  const int64_t rows = std::max<int64_t>(1, std::min(shapes.tokens, most_tokens) / length) * length;
  if (shapes.recurrent()) {
    const int64_t vocabulary = std::min<int64_t>(shapes.vocabulary, 1 << 16);
    return {embed_tokens_case(rows, std::min<int64_t>(vocabulary, 1000), shapes.dim),
            linear_case(rows, shapes.dim, shapes.ffn, Activation::none),
            linear_case(rows / length, shapes.dim, shapes.ffn, Activation::none, twice, no_bias),
            linear_xent_case(rows, shapes.dim, vocabulary, 0, with_bias)};
  }
  const int64_t head_dim = shapes.head_dim != 0 ? shapes.head_dim : shapes.dim / shapes.heads;
  const int64_t q_dim = shapes.heads * head_dim;
  const int64_t kv_dim = shapes.kv_heads == 0 ? q_dim : shapes.kv_heads * head_dim;
  const int64_t up = shapes.activation == Activation::swiglu ? 2 * shapes.ffn : shapes.ffn;
  const Bias bias = shapes.bias ? with_bias : no_bias;
  // A large model's whole table would take the check minutes, and gigabytes of the host's memory.
  const int64_t vocabulary = std::min(shapes.vocabulary, (int64_t{1} << 26) / shapes.dim);
  std::vector cases{
      embed_case({length, length / 3 + 1}, std::min<int64_t>(shapes.vocabulary, 1000), shapes.dim, false),
      linear_case(rows, shapes.dim, q_dim + 2 * kv_dim, Activation::none, once, bias),
      linear_case(rows, q_dim, shapes.dim, Activation::none, twice, bias),
      linear_case(rows, shapes.dim, up, shapes.activation, once, bias),
      linear_case(rows, shapes.ffn, shapes.dim, Activation::none, once, bias),
      linear_xent_case(rows, shapes.dim, vocabulary, 0, shapes.output_bias ? with_bias : no_bias),
      logits_case(std::min<int64_t>(rows, 16), shapes.dim, vocabulary, shapes.output_bias ? with_bias : no_bias),
  };
  if (shapes.has("lora") || shapes.has("narrow_weights"))
    std::ranges::move(fine_tuning_cases_for(rows, shapes.dim, q_dim + 2 * kv_dim), std::back_inserter(cases));
  // Each kind of batch that cuDNN tells apart. It may decline very long sequences, yet take the job's shorter ones.
  for (const int32_t longest : std::set{length, std::min(length, 1024)}) {
    const int32_t whole_tiles = longest < 128 ? longest : longest / 128 * 128;
    for (const Lengths& lengths : {Lengths{whole_tiles, whole_tiles}, Lengths{longest, longest / 3 + 1, 1}}) {
      AttentionShape shape{
          .queries = lengths, .heads = shapes.heads, .head_dim = head_dim, .causal = true, .kv_heads = shapes.kv_heads};
      cases.push_back(attention_case(shape));
      shape.keys.assign(lengths.rbegin(), lengths.rend());
      shape.causal = false;
      if (shapes.has_source) cases.push_back(attention_case(shape));
    }
  }
  return cases;
}

}  // namespace flowtrain::gpu
