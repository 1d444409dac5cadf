#include "gpu/ops/shapes.h"
#include "gpu/ops/spelling.h"

namespace flowtrain::gpu {

Value gate(Tape& tape, Value open, Value transformed, Value x) {
  expect_shape("gate: the gate", open->data, x->data.rows, x->data.cols);
  expect_shape("gate: the transformed input", transformed->data, x->data.rows, x->data.cols);
  Value out = tape.result(x, x->data.cols);
  const GateArgs args{open->data, transformed->data, x->data, out->data};
  tape.backend().gate(args);

  const auto backward = [=, &tape] {
    tape.backend().gate_backward({.forward = args,
                                  .d_out = out->gradient,
                                  .d_gate = tape.gradient_for(open).tensor,
                                  .d_transformed = tape.gradient_for(transformed).tensor,
                                  .d_x = tape.gradient_for(x)});
  };
  tape.record("gate", {{}, {out}, backward});
  return out;
}

}  // namespace flowtrain::gpu
