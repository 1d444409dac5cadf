#pragma once

// The kernels that each back end hands straight to its function of the same name. `Backend`'s methods, both back ends'
// forwarders and both sets of declarations come from this list. `matmul`, `embed` and attention are not in it, since a
// back end does work of its own around them.

#include "gpu/kernel_args.h"

/// Calls KERNEL(name, its arguments' type, the tensors whose shapes an error shows...) for each kernel.
#define FLOWTRAIN_KERNELS(KERNEL)                                           \
  KERNEL(bias_activation_backward, BiasActivationBackwardArgs, &args.d_out) \
  KERNEL(activate, ActivateArgs, &args.to)                                  \
  KERNEL(rescale, RescaleArgs, &args.from, &args.to)                        \
  KERNEL(swiglu, SwigluArgs, &args.out)                                     \
  KERNEL(swiglu_backward, SwigluBackwardArgs, &args.d_out)                  \
  KERNEL(copy_rows, CopyRowsArgs, &args.from, &args.to)                     \
  KERNEL(embed_backward, EmbedBackwardArgs, &args.d_out, &args.d_table)     \
  KERNEL(dropout_add, DropoutAddArgs, &args.x)                              \
  KERNEL(add_norm, AddNormArgs, &args.x)                                    \
  KERNEL(add_norm_backward, AddNormBackwardArgs, &args.d_normed)            \
  KERNEL(rotate, RotateArgs, &args.x)                                       \
  KERNEL(cached_attention, CachedAttentionArgs, &args.q, &args.k)           \
  KERNEL(align, AlignArgs, &args.q, &args.k)                                \
  KERNEL(align_backward, AlignBackwardArgs, &args.d_q, &args.d_k)           \
  KERNEL(ssru, SsruArgs, &args.input)                                       \
  KERNEL(ssru_backward, SsruBackwardArgs, &args.d_out)                      \
  KERNEL(lstm, LstmArgs, &args.gates)                                       \
  KERNEL(lstm_backward, LstmBackwardArgs, &args.d_out)                      \
  KERNEL(gru, GruArgs, &args.gates)                                         \
  KERNEL(gru_backward, GruBackwardArgs, &args.d_out)                        \
  KERNEL(clip, ClipArgs, &args.x)                                           \
  KERNEL(gate, GateArgs, &args.x)                                           \
  KERNEL(gate_backward, GateBackwardArgs, &args.d_out)                      \
  KERNEL(pool, PoolArgs, &args.products, &args.out)                         \
  KERNEL(pool_backward, PoolBackwardArgs, &args.d_products, &args.d_out)    \
  KERNEL(sampled_xent, SampledXentArgs, &args.x, &args.logits)              \
  KERNEL(xent, XentArgs, &args.logits)                                      \
  KERNEL(top_tokens, TopTokensArgs, &args.logits)                           \
  KERNEL(draw_tokens, DrawTokensArgs, &args.logits)                         \
  KERNEL(listed_logits, ListedLogitsArgs, &args.x, &args.out)               \
  KERNEL(gradient_norm, GradientNormArgs, &args.gradient)                   \
  KERNEL(adam, AdamArgs, &args.mean)                                        \
  KERNEL(sgd, UpdateArgs, &args.master)                                     \
  KERNEL(nesterov, NesterovArgs, &args.mean)                                \
  KERNEL(scale_and_shift, ScaleAndShiftArgs, &args.to)                      \
  KERNEL(adagrad, AdagradArgs, &args.sum)                                   \
  KERNEL(average, AverageArgs, &args.average)
