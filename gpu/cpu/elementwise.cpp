// Biases, activations and dropout.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "gpu/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {
namespace {

// GELU's tanh form is x * sigmoid(x * (linear + cubic * x²)).
constexpr float gelu_linear = 1.5957691216057308F;
constexpr float gelu_cubic = gelu_linear * 0.044715F;

HWY_INLINE Vector gelu_gate(Vector x) {
  const Vector minus_logit = x * hn::MulAdd(x * x, splat(-gelu_cubic), splat(-gelu_linear));
  return splat(1) / (splat(1) + exp(hn::Min(minus_logit, splat(80))));
}

HWY_INLINE Vector gelu_slope(Vector x) {
  const Vector gate = gelu_gate(x);
  const Vector logit_slope = hn::MulAdd(x * x, splat(3 * gelu_cubic), splat(gelu_linear));
  return hn::MulAdd(x * logit_slope, gate * (splat(1) - gate), gate);
}

HWY_INLINE Vector swish_slope(Vector x) {
  const Vector open = sigmoid(x);
  return open * hn::MulAdd(x, splat(1) - open, splat(1));
}

}  // namespace

void finish_tile(const MatmulArgs& tile) {
  const float* bias = optional_row(tile.bias, 0);
  const Activation activation = tile.activation;
  for (int64_t r = 0; r < tile.out.tensor.rows; ++r) {
    float* out = row(tile.out.tensor, r);
    float* before = optional_row(tile.preactivation, r);
    for_vectors(tile.out.tensor.cols, [&](auto lanes) FLOWTRAIN_VECTORS {
      Vector x = lanes.load(before != nullptr ? before : out);
      if (bias != nullptr) x += lanes.load(bias);
      if (before != nullptr) lanes.store(x, before);
      if (activation == Activation::relu) x = hn::IfThenZeroElse(x < zeros(), x);  // Keeps a NaN.
      if (activation == Activation::gelu) x *= gelu_gate(x);
      if (activation == Activation::swish) x *= sigmoid(x);
      lanes.store(x, out);
    });
  }
}

void bias_activation_backward(Threads& threads, const BiasActivationBackwardArgs& args) {
  const int parts = threads.for_ranges(args.d_out.rows, args.d_out.cols, [&](Range range) HWY_ATTR {
    const int64_t cols = args.d_out.cols;
    const Activation activation = args.activation;
    float* sums = threads.scratch(range.part, cols);
    std::fill_n(sums, cols, 0.0F);
    for (int64_t r = range.first; r < range.last; ++r) {
      float* d_out = row(args.d_out, r);
      const float* saved = row(args.saved, r);
      for_vectors(cols, [&](auto lanes) FLOWTRAIN_VECTORS {
        Vector d = lanes.load(d_out);
        if (activation == Activation::relu) d = hn::IfThenElseZero(lanes.load(saved) > zeros(), d);
        if (activation == Activation::gelu) d *= gelu_slope(lanes.load(saved));
        if (activation == Activation::swish) d *= swish_slope(lanes.load(saved));
        if (activation != Activation::none) lanes.store(d, d_out);
        store_or_add(lanes, d, sums, true);
      });
    }
  });
  sum_parts(threads, parts, 0, args.d_bias);
}

void swiglu(Threads& threads, const SwigluArgs& args) {
  threads.for_ranges(args.out.rows, 2 * args.out.cols, [&](Range range) HWY_ATTR {
    for (int64_t r = range.first; r < range.last; ++r) {
      const float* gate = row(args.gate, r);
      const float* up = row(args.up, r);
      float* out = row(args.out, r);
      for_vectors(args.out.cols, [&](auto lanes) FLOWTRAIN_VECTORS {
        const Vector x = lanes.load(gate);
        lanes.store(x * sigmoid(x) * lanes.load(up), out);
      });
    }
  });
}

void swiglu_backward(Threads& threads, const SwigluBackwardArgs& args) {
  threads.for_ranges(args.d_out.rows, 2 * args.d_out.cols, [&](Range range) HWY_ATTR {
    for (int64_t r = range.first; r < range.last; ++r) {
      const float* gate = row(args.forward.gate, r);
      const float* up = row(args.forward.up, r);
      const float* d_out = row(args.d_out, r);
      float* d_gate = row(args.d_gate, r);
      float* d_up = row(args.d_up, r);
      for_vectors(args.d_out.cols, [&](auto lanes) FLOWTRAIN_VECTORS {
        const Vector x = lanes.load(gate);
        const Vector open = sigmoid(x);
        const Vector d = lanes.load(d_out) * open;
        lanes.store(d * lanes.load(up) * hn::MulAdd(x, splat(1) - open, splat(1)), d_gate);
        lanes.store(d * x, d_up);
      });
    }
  });
}

void dropout_add(Threads& threads, const DropoutAddArgs& args) {
  threads.for_ranges(args.x.rows, args.x.cols, [&](Range range) HWY_ATTR {
    for (int64_t r = range.first; r < range.last; ++r) {
      const RowDropout dropout(args.dropout, r);
      const float* x = row(args.x, r);
      const float* base = optional_row(args.base, r);
      float* out = row(args.out, r);
      for_vectors(args.x.cols, [&](auto lanes) FLOWTRAIN_VECTORS {
        const Vector kept = dropout.apply(lanes.load(x), lanes.column);
        lanes.store(base != nullptr ? kept + lanes.load(base) : kept, out);
      });
    }
  });
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

HWY_EXPORT(finish_tile);
void finish_tile(const MatmulArgs& tile) { HWY_DYNAMIC_DISPATCH(finish_tile)(tile); }

void activate(Threads& threads, const ActivateArgs& args) {
  const MatmulArgs whole{.out = {args.to}, .activation = args.activation, .preactivation = args.from};
  threads.for_ranges(args.to.rows, args.to.cols,
                     [&](Range range) { finish_tile(whole.rows(range.first, range.last - range.first)); });
}

HWY_EXPORT(bias_activation_backward);
void bias_activation_backward(Threads& threads, const BiasActivationBackwardArgs& args) {
  HWY_DYNAMIC_DISPATCH(bias_activation_backward)(threads, args);
}

HWY_EXPORT(swiglu);
void swiglu(Threads& threads, const SwigluArgs& args) { HWY_DYNAMIC_DISPATCH(swiglu)(threads, args); }

HWY_EXPORT(swiglu_backward);
void swiglu_backward(Threads& threads, const SwigluBackwardArgs& args) {
  HWY_DYNAMIC_DISPATCH(swiglu_backward)(threads, args);
}

HWY_EXPORT(dropout_add);
void dropout_add(Threads& threads, const DropoutAddArgs& args) { HWY_DYNAMIC_DISPATCH(dropout_add)(threads, args); }

}  // namespace flowtrain::gpu::cpu
#endif
