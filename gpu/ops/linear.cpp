#include "gpu/ops/ops.h"
#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {

Value linear(Step& step, Value x, Parameter& weight, Parameter& bias, Activation activation) {
  expect_shape("linear: the input", x->data, x->data.rows, weight.cols);
  expect_shape("linear: the bias", bias.weight, 1, weight.rows);

  Value out = step.result(x, weight.rows);
  // ReLU's output tells its slope; GELU's does not.
  const bool keep_input = step.training() && activation == Activation::gelu;
  const Tensor preactivation = keep_input ? step.result(x, weight.rows)->data : Tensor{};
  step.backend().matmul({.a = x->data,
                         .b = weight.weight,
                         .transpose_b = true,
                         .out = {out->data},
                         .bias = bias.weight,
                         .activation = activation,
                         .preactivation = preactivation});

  const auto backward = [=, &step, &weight, &bias] {
    Backend& backend = step.backend();
    backend.bias_activation_backward({.d_out = out->gradient,
                                      .activation = activation,
                                      .saved = keep_input ? preactivation : out->data,
                                      .d_bias = Step::gradient_for(bias)});
    backend.matmul({.a = out->gradient, .b = weight.weight, .out = step.gradient_for(x)});
    backend.matmul({.a = out->gradient, .transpose_a = true, .b = x->data, .out = Step::gradient_for(weight)});
  };
  step.record({{&weight, &bias}, {out}, backward});
  return out;
}

}  // namespace flowtrain::gpu
