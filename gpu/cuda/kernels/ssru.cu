// The SSRU's recurrence. A thread takes one pack of columns along one sequence.

#include "gpu/cuda/kernels/packs.cuh"

namespace flowtrain::gpu::cuda {
namespace {

/// `states` has a row for each sequence, and the input's columns.
template <class L>
__global__ void ssru_kernel(SsruArgs args, Tensor states) {
  const auto [sequence, column] = pack_place(states);
  if (sequence >= states.rows) return;
  const auto* offsets = static_cast<const int32_t*>(args.offsets.data);
  const int64_t first = offsets != nullptr ? offsets[sequence] : sequence;
  const int64_t last = offsets != nullptr ? offsets[sequence + 1] : sequence + 1;
  const auto before = L::Floats::load(args.first_cells, sequence, column);
  Pack cell;
  FOR_PACK(i) cell[i] = before[i];
  for (int64_t row = first; row < last; ++row) {
    const auto input = L::load(args.input, row, column);
    const auto forget = L::load(args.forget, row, column);
    Pack out;
    FOR_PACK(i) {
      cell[i] = input[i] + sigmoid(forget[i]) * (cell[i] - input[i]);
      out[i] = cell[i] < 0 ? 0 : cell[i];
    }
    L::Floats::store(args.cells, row, column, cell);
    L::store(args.out, row, column, out);
  }
}

template <class L>
__global__ void ssru_backward_kernel(SsruBackwardArgs args, Tensor states) {
  const auto [sequence, column] = pack_place(states);
  if (sequence >= states.rows) return;
  const SsruArgs& forward = args.forward;
  const int32_t* offsets = static_cast<const int32_t*>(forward.offsets.data) + sequence;
  const int64_t first = offsets[0];
  Pack later;
  for (int64_t row = offsets[1] - 1; row >= first; --row) {
    const auto input = L::load(forward.input, row, column);
    const auto forget = L::load(forward.forget, row, column);
    const auto d_out = L::load(args.d_out, row, column);
    const auto cell = L::Floats::load(forward.cells, row, column);
    const auto before = row > first ? L::Floats::load(forward.cells, row - 1, column) : Stored<float>{};
    Pack d_input;
    Pack d_forget;
    FOR_PACK(i) {
      const float d_cell = later[i] + (cell[i] > 0 ? d_out[i] : 0);
      const float kept = sigmoid(forget[i]);
      d_input[i] = d_cell * (1 - kept);
      d_forget[i] = d_input[i] * kept * (before[i] - input[i]);
      later[i] = d_cell * kept;
    }
    L::store(args.d_input, row, column, d_input);
    L::store(args.d_forget, row, column, d_forget);
  }
}

Tensor states_of(const SsruArgs& args) { return {.rows = args.sequences(), .cols = args.input.cols}; }

}  // namespace

void ssru(const Queue& queue, const SsruArgs& args) {
  const Tensor states = states_of(args);
  with_layout({args.input, args.forget, args.first_cells, args.cells, args.out},
              [&]<class L>(L) { launch(queue, ssru_kernel<L>, pack_shape(states), args, states); });
}

void ssru_backward(const Queue& queue, const SsruBackwardArgs& args) {
  const SsruArgs& forward = args.forward;
  const Tensor states = states_of(forward);
  with_layout({args.d_out, args.d_input, args.d_forget, forward.input, forward.forget, forward.cells},
              [&]<class L>(L) { launch(queue, ssru_backward_kernel<L>, pack_shape(states), args, states); });
}

}  // namespace flowtrain::gpu::cuda
