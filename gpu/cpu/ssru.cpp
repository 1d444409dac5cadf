// The SSRU's recurrence. A task is one sequence, whose rows it takes in turn.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/ssru.cpp"
#include <hwy/foreach_target.h>

#include "gpu/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {
namespace {

Range rows_of_sequence(const SsruArgs& args, int64_t sequence) {
  if (!args.offsets) return {.first = sequence, .last = sequence + 1};
  return {.first = row<int32_t>(args.offsets)[sequence], .last = row<int32_t>(args.offsets)[sequence + 1]};
}

int64_t work_of_sequence(const SsruArgs& args) { return 4 * args.input.rows / args.sequences() * args.input.cols; }

void scan(const SsruArgs& args, int64_t sequence) {
  const Range rows = rows_of_sequence(args, sequence);
  const float* before = optional_row(args.first_cells, sequence);
  for (int64_t r = rows.first; r < rows.last; ++r) {
    const float* input = row(args.input, r);
    const float* forget = row(args.forget, r);
    float* cells = row(args.cells, r);
    float* out = row(args.out, r);
    for_vectors(args.input.cols, [&](auto lanes) FLOWTRAIN_VECTORS {
      const Vector x = lanes.load(input);
      const Vector previous = before != nullptr ? lanes.load(before) : zeros();
      const Vector cell = hn::MulAdd(sigmoid(lanes.load(forget)), previous - x, x);
      lanes.store(cell, cells);
      lanes.store(hn::IfThenZeroElse(cell < zeros(), cell), out);  // Keeps a NaN.
    });
    before = cells;
  }
}

/// `later` is room for the gradient that a cell gets from the one after it.
void scan_back(const SsruBackwardArgs& args, int64_t sequence, float* later) {
  const SsruArgs& forward = args.forward;
  const Range rows = rows_of_sequence(forward, sequence);
  std::fill_n(later, forward.input.cols, 0.0F);
  for (int64_t r = rows.last - 1; r >= rows.first; --r) {
    const float* before = r > rows.first ? row(forward.cells, r - 1) : nullptr;
    for_vectors(forward.input.cols, [&](auto lanes) FLOWTRAIN_VECTORS {
      const auto is_open = lanes.load(row(forward.cells, r)) > zeros();
      const Vector d_cell = lanes.load(later) + hn::IfThenElseZero(is_open, lanes.load(row(args.d_out, r)));
      const Vector kept = sigmoid(lanes.load(row(forward.forget, r)));
      const Vector d_input = d_cell * (splat(1) - kept);
      const Vector previous = before != nullptr ? lanes.load(before) : zeros();
      lanes.store(d_input, row(args.d_input, r));
      lanes.store(d_input * kept * (previous - lanes.load(row(forward.input, r))), row(args.d_forget, r));
      lanes.store(d_cell * kept, later);
    });
  }
}

}  // namespace

void ssru(Threads& threads, const SsruArgs& args) {
  threads.for_ranges(args.sequences(), work_of_sequence(args), [&](Range range) HWY_ATTR {
    for (int64_t sequence = range.first; sequence < range.last; ++sequence) scan(args, sequence);
  });
}

void ssru_backward(Threads& threads, const SsruBackwardArgs& args) {
  threads.for_ranges(args.forward.sequences(), work_of_sequence(args.forward), [&](Range range) HWY_ATTR {
    float* later = threads.scratch(range.part, args.d_out.cols);
    for (int64_t sequence = range.first; sequence < range.last; ++sequence) scan_back(args, sequence, later);
  });
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

HWY_EXPORT(ssru);
void ssru(Threads& threads, const SsruArgs& args) { HWY_DYNAMIC_DISPATCH(ssru)(threads, args); }

HWY_EXPORT(ssru_backward);
void ssru_backward(Threads& threads, const SsruBackwardArgs& args) {
  HWY_DYNAMIC_DISPATCH(ssru_backward)(threads, args);
}

}  // namespace flowtrain::gpu::cpu
#endif
