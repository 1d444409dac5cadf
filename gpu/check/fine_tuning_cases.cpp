// The op table's cases for what a fine-tune adds: LoRA, frozen weights that are held narrow, and the norms of heads.

#include <fmt/core.h>

#include "gpu/check/op_table.h"

namespace flowtrain::gpu {
namespace {

const char* name_of(DType narrow) { return narrow == DType::i8 ? "int8" : "bf16"; }

/// Two adapters share the input, and leave some columns alone.
OpCase lora_case(int64_t rows, int64_t in, int64_t out, int64_t rank, Activation activation, float dropout) {
  const auto run = [=](Tape& tape, Operands& make) {
    Value x = make.value(rows, in);
    Value y = linear(tape, x, make.frozen(out, in, DType::f32), nullptr);
    adapt(tape, x, {&make.matrix(rank, in), &make.matrix(out / 2, rank), 0, 0.5F, dropout}, y);
    adapt(tape, x, {&make.matrix(rank, in), &make.matrix(out / 4, rank), out - out / 4, 0.25F, dropout}, y);
    return std::vector{activate(tape, y, activation)};
  };
  return {"lora", fmt::format("{} x {} to {}, rank {}, dropout {}", rows, in, out, rank, dropout), run};
}

OpCase narrow_linear_case(int64_t rows, int64_t in, int64_t out, DType type) {
  const auto run = [=](Tape& tape, Operands& make) {
    Value x = make.value(rows, in);
    return std::vector{linear(tape, x, make.frozen(out, in, type), &make.vector(out))};
  };
  return {"narrow_weights", fmt::format("linear, {} x {} to {}, {}", rows, in, out, name_of(type)), run};
}

/// One table is the embedding and the output's matrix.
OpCase narrow_table_case(int32_t rows, int64_t vocabulary, int64_t dim, DType type, bool tokens_only) {
  const auto run = [=](Tape& tape, Operands& make) {
    Parameter& table = make.frozen(vocabulary, dim, type);
    Value embedded = embed(tape, make.tokens({rows}, vocabulary), table, {.scale = 2, .tokens_only = tokens_only});
    linear_xent(tape, dropout_add(tape, {.x = make.value(rows, dim), .base = embedded}), table,
                make.loss(rows, vocabulary, 0));
    return std::vector<Value>{};
  };
  return {"narrow_weights", fmt::format("{} tokens of {} x {}, {}", rows, vocabulary, dim, name_of(type)), run};
}

OpCase norm_heads_case(int64_t rows, int64_t heads, int64_t head_dim) {
  const auto run = [=](Tape& tape, Operands& make) {
    Value x = make.value(rows, (heads + 2) * head_dim);
    norm_heads(tape, x, head_dim, heads, make.vector(head_dim), 1e-3F);
    return std::vector{x};
  };
  return {"norm_heads", fmt::format("{} rows, {} heads of {}", rows, heads, head_dim), run};
}

}  // namespace

std::vector<OpCase> fine_tuning_cases_for(int64_t rows, int64_t in, int64_t out) {
  // An odd rank leaves the adapters' rows unaligned, which takes other kernels.
  return {lora_case(rows, in, out, 16, Activation::none, 0), lora_case(rows, in, out, 3, Activation::none, 0),
          narrow_linear_case(rows, in, out, DType::i8)};
}

std::vector<OpCase> fine_tuning_cases() {
  return {lora_case(7, 13, 21, 3, Activation::gelu, 0),
          lora_case(40, 32, 64, 8, Activation::swiglu, 0.25F),
          narrow_linear_case(5, 13, 21, DType::bf16),
          narrow_linear_case(5, 13, 21, DType::i8),
          narrow_linear_case(9, 32, 80, DType::bf16),
          narrow_linear_case(3, 528, 144, DType::i8),
          narrow_table_case(11, 37, 14, DType::i8, false),
          narrow_table_case(11, 70, 32, DType::bf16, true),
          norm_heads_case(5, 3, 6),
          norm_heads_case(19, 2, 32)};
}

}  // namespace flowtrain::gpu
