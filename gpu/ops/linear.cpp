#include "gpu/ops/ops.h"
#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {
namespace {

SwigluArgs swiglu_args(Value x, Value out) {
  const int64_t half = out->data.cols;
  return {.gate = x->data.col_range(0, half), .up = x->data.col_range(half, half), .out = out->data};
}

/// No other op may use `x`.
Value swiglu(Tape& tape, Value x) {
  const int64_t half = x->data.cols / 2;
  expect_shape("linear: the product before SwiGLU", x->data, x->data.rows, 2 * half);
  Value out = tape.result(x, half);
  const SwigluArgs args = swiglu_args(x, out);
  tape.backend().swiglu(args);

  const auto backward = [=, &tape] {
    const Tensor d_x = tape.gradient_for(x).tensor;
    tape.backend().swiglu_backward(
        {.forward = args, .d_out = out->gradient, .d_gate = d_x.col_range(0, half), .d_up = d_x.col_range(half, half)});
  };
  tape.record("swiglu", {{}, {out}, backward});
  return out;
}

/// With an activation that matmul can apply.
Value fused_linear(Tape& tape, Value x, Parameter& weight, Parameter* bias, Activation activation) {
  expect_shape("linear: the input", x->data, x->data.rows, weight.cols);
  if (bias != nullptr) expect_shape("linear: the bias", bias->weight, 1, weight.rows);

  Value out = tape.result(x, weight.rows);
  // ReLU's output tells its slope; GELU's does not.
  const bool keep_input = tape.training() && activation == Activation::gelu;
  const Tensor preactivation = keep_input ? tape.result(x, weight.rows)->data : Tensor{};
  tape.multiply({.a = x->data,
                 .b = weight.weight,
                 .transpose_b = true,
                 .out = {out->data},
                 .bias = bias != nullptr ? bias->weight : Tensor{},
                 .activation = activation,
                 .preactivation = preactivation,
                 .b_scales = weight.scales},
                weight);

  const auto backward = [=, &tape, &weight] {
    Backend& backend = tape.backend();
    if ((bias != nullptr && !bias->frozen) || activation != Activation::none) {
      // The kernel sums the rows whether or not a bias wants them.
      const Gradient d_bias =
          bias != nullptr ? Tape::gradient_for(*bias) : Gradient{tape.arena().take(DType::f32, 1, weight.rows)};
      backend.bias_activation_backward({.d_out = out->gradient,
                                        .activation = activation,
                                        .saved = keep_input ? preactivation : out->data,
                                        .d_bias = d_bias});
    }
    backend.matmul({.a = out->gradient, .b = weight.weight, .out = tape.gradient_for(x), .b_scales = weight.scales});
    if (weight.frozen) return;
    backend.matmul({.a = out->gradient, .transpose_a = true, .b = x->data, .out = Tape::gradient_for(weight)});
  };
  tape.record("linear", {{&weight, bias}, {out}, backward});
  return out;
}

}  // namespace

Value linear(Tape& tape, Value x, Parameter& weight, Parameter* bias, Activation activation) {
  if (activation != Activation::swiglu && activation != Activation::swish)
    return fused_linear(tape, x, weight, bias, activation);
  return activate(tape, fused_linear(tape, x, weight, bias, Activation::none), activation);
}

Value activate(Tape& tape, Value x, Activation activation) {
  if (activation == Activation::none) return x;
  if (activation == Activation::swiglu) return swiglu(tape, x);
  Value out = tape.result(x, x->data.cols);
  tape.backend().activate({.from = x->data, .activation = activation, .to = out->data});
  const auto backward = [=, &tape] {
    if (x->gradient) throw std::logic_error("activate: another op uses its input");
    x->gradient = std::exchange(out->gradient, {});
    const Tensor sums = tape.arena().take(DType::f32, 1, x->data.cols);
    tape.backend().bias_activation_backward({.d_out = x->gradient,
                                             .activation = activation,
                                             .saved = activation == Activation::relu ? out->data : x->data,
                                             .d_bias = {sums}});
    tape.arena().recycle(sums);
  };
  tape.record("activate", {{}, {out}, backward});
  return out;
}

void release_swiglu(Tape& tape, Value x, Value result) {
  tape.release_until_backward(result, [=, &tape] { tape.backend().swiglu(swiglu_args(x, result)); });
}

void adapt(Tape& tape, Value x, const Adapter& adapter, Value out) {
  Backend& backend = tape.backend();
  Parameter& b = *adapter.b;
  if (tape.training() && adapter.dropout > 0) x = dropout_add(tape, {.x = x, .dropout = adapter.dropout});
  Value low = fused_linear(tape, x, *adapter.a, nullptr, Activation::none);  // [tokens, rank]
  backend.rescale({.from = low->data, .factor = adapter.scale, .to = low->data});
  backend.matmul({.a = low->data,
                  .b = b.weight,
                  .transpose_b = true,
                  .out = {out->data.col_range(adapter.first_column, b.rows), true}});

  const auto backward = [=, &tape, &backend, &b] {
    const Tensor d_out = out->gradient.col_range(adapter.first_column, b.rows);
    const Tensor d_low = tape.gradient_for(low).tensor;
    backend.matmul({.a = d_out, .b = b.weight, .out = {d_low}});
    backend.rescale({.from = d_low, .factor = adapter.scale, .to = d_low});
    backend.matmul({.a = d_out, .transpose_a = true, .b = low->data, .out = Tape::gradient_for(b)});
  };
  tape.record("lora", {.parameters = {&b}, .backward = backward});
}

Tensor logits(Tape& tape, Value x, const Parameter& weight, const Parameter* bias, const Shortlists& shortlists) {
  expect_shape("logits: the input", x->data, x->data.rows, weight.cols);
  if (shortlists.lists) {
    const Tensor listed = tape.arena().take(DType::f32, x->data.rows, shortlists.lists.cols);
    tape.backend().listed_logits({x->data, weight.weight, weight.scales, bias != nullptr ? bias->weight : Tensor{},
                                  shortlists.lists, shortlists.rows, listed});
    return listed;
  }
  const int64_t columns = tape.backend().logit_columns(weight.rows);
  const Tensor out = tape.arena().take(DType::f32, x->data.rows, columns);
  tape.multiply({.a = x->data,
                 .b = weight.weight.row_range(0, columns),
                 .transpose_b = true,
                 .out = {out},
                 .bias = bias != nullptr ? bias->weight.col_range(0, columns) : Tensor{},
                 .b_scales = weight.scales},
                weight);
  return out.col_range(0, weight.rows);
}

}  // namespace flowtrain::gpu
