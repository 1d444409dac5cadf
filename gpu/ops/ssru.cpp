#include "gpu/ops/ops.h"
#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {

Value ssru(Tape& tape, Value input, Value forget, const Sequences& sequences, const KeyCache* cache, size_t layer) {
  const int64_t rows = input->data.rows;
  const int64_t dim = input->data.cols;
  expect_shape("ssru: the forget gate", forget->data, rows, dim);
  Backend& backend = tape.backend();
  Value out = tape.result(input, dim);
  SsruArgs args{.input = input->data,
                .forget = forget->data,
                .offsets = sequences.offsets,
                .cells = tape.arena().take(DType::f32, rows, dim),
                .out = out->data};
  if (cache != nullptr && cache->previous_slots) {
    args.first_cells = tape.arena().take(DType::f32, rows, dim);
    backend.copy_rows({.from = cache->layers[layer], .from_rows = cache->previous_slots, .to = args.first_cells});
  }
  backend.ssru(args);
  if (cache != nullptr)
    backend.copy_rows({.from = args.cells, .to = cache->layers[layer], .to_rows = cache->new_slots});
  if (args.first_cells) tape.arena().recycle(args.first_cells);
  if (!tape.training()) tape.arena().recycle(args.cells);

  const auto backward = [=, &tape] {
    if (input->gradient || forget->gradient) throw std::logic_error("ssru: another op uses its inputs");
    tape.backend().ssru_backward({.forward = args,
                                  .d_out = out->gradient,
                                  .d_input = tape.gradient_for(input).tensor,
                                  .d_forget = tape.gradient_for(forget).tensor});
    tape.arena().recycle(args.cells);
  };
  tape.record("ssru", {{}, {out}, backward});
  return out;
}

}  // namespace flowtrain::gpu
