// Embedding lookups, and other copies of chosen rows.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/embed.cpp"
#include <hwy/foreach_target.h>

#include "gpu/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {

void embed(Threads& threads, const EmbedArgs& args) {
  threads.for_ranges(args.out.rows, args.out.cols, [&](Range range) HWY_ATTR {
    const Vector scale = splat(args.scale);
    for (int64_t r = range.first; r < range.last; ++r) {
      const float* token = row(args.table, row<int32_t>(args.ids)[r]);
      const float* position = row(args.position_table, row<int32_t>(args.positions)[r]);
      float* out = row(args.out, r);
      for_vectors(args.out.cols, [&](auto lanes) FLOWTRAIN_VECTORS {
        lanes.store(hn::MulAdd(lanes.load(token), scale, lanes.load(position)), out);
      });
    }
  });
}

void embed_backward(Threads& threads, const EmbedBackwardArgs& args) {
  // Each part owns some ids, so no two write one row, and a row's sum has one order.
  const int parts = threads.parts_for(args.d_out.rows * args.d_out.cols);
  threads.run(parts, [&](int part) HWY_ATTR {
    const Vector scale = splat(args.scale);
    for (int64_t r = 0; r < args.d_out.rows; ++r) {
      const int32_t id = row<int32_t>(args.ids)[r];
      if (id % parts != part) continue;
      const float* d_out = row(args.d_out, r);
      float* d_table = row(args.d_table, id);
      for_vectors(args.d_out.cols,
                  [&](auto lanes) FLOWTRAIN_VECTORS { store_or_add(lanes, lanes.load(d_out) * scale, d_table, true); });
    }
  });
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

void copy_rows(Threads& threads, const CopyRowsArgs& args) {
  const auto pick = [](const Tensor& rows, int64_t i) { return rows ? row<int32_t>(rows)[i] : i; };
  threads.for_ranges(args.count(), args.to.cols, [&](Range range) {
    for (int64_t i = range.first; i < range.last; ++i) {
      std::copy_n(row(args.from, pick(args.from_rows, i)), args.to.cols, row(args.to, pick(args.to_rows, i)));
    }
  });
}

HWY_EXPORT(embed);
void embed(Threads& threads, const EmbedArgs& args) { HWY_DYNAMIC_DISPATCH(embed)(threads, args); }

HWY_EXPORT(embed_backward);
void embed_backward(Threads& threads, const EmbedBackwardArgs& args) {
  HWY_DYNAMIC_DISPATCH(embed_backward)(threads, args);
}

}  // namespace flowtrain::gpu::cpu
#endif
