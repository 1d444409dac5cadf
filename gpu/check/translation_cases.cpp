// The op table's cases for what Marian's models add: the SSRU, guided alignment, swish, and a start from zeros.

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "gpu/check/op_table.h"

namespace flowtrain::gpu {
namespace {

int64_t rows_in(const std::vector<int32_t>& lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
}

OpCase ssru_case(const std::vector<int32_t>& lengths, int64_t dim) {
  const auto run = [=](Tape& tape, Operands& make) {
    // Every third channel stays below the kink, and the others above it.
    Value input = make.value(rows_in(lengths), dim, {0.125F, 0});
    std::vector<float> values = download_floats(tape.backend(), input->data);
    for (size_t place = 0; place < values.size(); ++place) values[place] += place % dim % 3 == 1 ? -2.5F : 2.5F;
    upload_floats(tape.backend(), input->data, values);
    Value forget = make.value(rows_in(lengths), dim);
    return std::vector{ssru(tape, input, forget, make.sequences(lengths))};
  };
  return {"ssru", fmt::format("{} x {} in {} sequences", rows_in(lengths), dim, lengths.size()), run};
}

/// One step of a search, in which two rows go on from the same cell.
OpCase cached_ssru_case(int64_t dim) {
  const auto run = [=](Tape& tape, Operands& make) {
    const DType type = tape.backend().compute_type();
    const KeyCache cache{.layers = {make.constant(6, dim, DType::f32)},
                         .new_slots = tape.upload(std::vector<int32_t>{5, 3, 4}),
                         .previous_slots = tape.upload(std::vector<int32_t>{2, 0, 2})};
    Result input{make.constant(3, dim, type)};
    Result forget{make.constant(3, dim, type)};
    Arena arena(tape.backend());
    Tape searching(tape.backend(), arena, {});
    make.report("the outputs", download_floats(tape.backend(), ssru(searching, &input, &forget, {}, &cache)->data));
    make.report("the cells", download_floats(tape.backend(), cache.layers[0]));
    return std::vector<Value>{};
  };
  return {"ssru", fmt::format("a step of a search, {} channels", dim), run};
}

/// The queries have no link, one and two in turn.
OpCase align_case(const std::vector<int32_t>& queries, const std::vector<int32_t>& keys, int64_t heads,
                  int64_t head_dim) {
  const auto run = [=](Tape& tape, Operands& make) {
    std::vector<int32_t> offsets{0};
    std::vector<int32_t> links;
    for (size_t sequence = 0; sequence < queries.size(); ++sequence) {
      for (int32_t query = 0; query < queries[sequence]; ++query) {
        for (int32_t link = 0; link < std::min((query + 1) % 3, keys[sequence]); ++link)
          links.push_back((5 * query + link) % keys[sequence]);
        offsets.push_back(static_cast<int32_t>(links.size()));
      }
    }
    Value q = make.value(rows_in(queries), heads * head_dim);
    Value kv = make.value(rows_in(keys), 2 * heads * head_dim);
    const AttentionOptions options{.queries = make.sequences(queries), .keys = make.sequences(keys), .heads = heads};
    const Loss loss = make.loss(1, 1, 0);
    const Tensor weights = tape.arena().take(DType::f32, q->data.rows, options.keys.longest);
    align(tape, q, kv, options, {weights, tape.upload(offsets), tape.upload(links), 3, loss.scale, loss.totals});
    make.report("the weights", download_floats(tape.backend(), weights));
    return std::vector{attention(tape, q, kv, options)};
  };
  return {"align",
          fmt::format("{} queries in {} sequences, {} heads of {}", rows_in(queries), queries.size(), heads, head_dim),
          run};
}

OpCase swish_case(int64_t rows, int64_t in, int64_t out) {
  const auto run = [=](Tape& tape, Operands& make) {
    Value x = make.value(rows, in);
    Parameter& weight = make.matrix(out, in);
    return std::vector{linear(tape, x, weight, &make.vector(out), Activation::swish)};
  };
  return {"swish", fmt::format("{} x {} to {}", rows, in, out), run};
}

OpCase zero_start_case(const std::vector<int32_t>& lengths, int64_t dim, SinusoidKind kind) {
  const auto run = [=](Tape& tape, Operands& make) {
    Parameter& table = make.matrix(11, dim);
    return std::vector{
        embed(tape, make.tokens(lengths, 11), table, {.scale = 3, .sinusoids = kind, .zero_start = true})};
  };
  return {"embed",
          fmt::format("{} x {} from zeros, {} sinusoids", rows_in(lengths), dim,
                      sinusoid_names.at(static_cast<size_t>(kind))),
          run};
}

}  // namespace

std::vector<OpCase> translation_cases() {
  return {ssru_case({1}, 3),
          ssru_case({5, 1, 19}, 13),
          ssru_case({7, 30}, 64),
          ssru_case({2, 3}, 2056),
          cached_ssru_case(5),
          cached_ssru_case(32),
          align_case({2, 1}, {2, 1}, 1, 3),
          align_case({4, 9}, {6, 2}, 2, 5),
          align_case({20, 3, 270}, {17, 40, 5}, 2, 32),
          swish_case(7, 5, 13),
          swish_case(66, 16, 40),
          zero_start_case({3, 1, 8}, 6, SinusoidKind::marian),
          zero_start_case({20, 2}, 64, SinusoidKind::fairseq)};
}

}  // namespace flowtrain::gpu
