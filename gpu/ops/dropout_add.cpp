#include "gpu/ops/ops.h"
#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {
namespace {

void pass_back(Tape& tape, Value from, Value to, const Dropout& dropout) {
  const Gradient d_to = tape.gradient_for(to);
  tape.backend().dropout_add(
      {.x = from->gradient, .base = d_to.add ? d_to.tensor : Tensor{}, .dropout = dropout, .out = d_to.tensor});
}

}  // namespace

Value dropout_add(Tape& tape, const Sum& sum) {
  const Tensor& x = sum.x->data;
  const Tensor base = sum.base != nullptr ? sum.base->data : Tensor{};
  if (base) expect_shape("dropout_add: the base", base, x.rows, x.cols);

  Value out = tape.result(sum.x, x.cols);
  const Dropout dropout = tape.dropout(sum.dropout, sum.x);
  tape.backend().dropout_add({.x = x, .base = base, .dropout = dropout, .out = out->data});

  const auto backward = [=, &tape] {
    pass_back(tape, out, sum.x, dropout);
    if (base) pass_back(tape, out, sum.base, {});
  };
  tape.record("dropout_add", {{}, {out}, backward});
  return out;
}

}  // namespace flowtrain::gpu
