// Products that use each weight only a few times, and so read the weights once, where they lie and in their stored
// type: those of a decoder with few hypotheses, and the logits of a shortlist.

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/few_rows.cpp"
#include <hwy/foreach_target.h>

#include "gpu/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {
namespace {

constexpr int group_cols = 4;
constexpr int most_rows = many_registers ? 4 : 2;

template <class Stored>
using Group = std::array<const Stored*, group_cols>;

/// Calls `put(r, c, sum)` with the dot product of each of `Rows` rows of `a` and each row of a group of weights. It
/// fetches the `next` group meanwhile.
template <int Rows, class Stored, class Put>
HWY_INLINE void dot_group(const Tensor& a, int64_t first_row, const Group<Stored>& weights, const Group<Stored>& next,
                          const Put& put) {
  Vector sums[Rows][group_cols];
#pragma GCC unroll 16
  for (int i = 0; i < Rows * group_cols; ++i) sums[i / group_cols][i % group_cols] = zeros();
  const float* left = row(a, first_row);
  const int64_t stride = a.stride;
  for_vectors(a.cols, [&](auto lanes) FLOWTRAIN_VECTORS {
#pragma GCC unroll 4
    for (int c = 0; c < group_cols; ++c) {
      __builtin_prefetch(next[c] + lanes.column);
      const Vector weight = load_stored(lanes, weights[c]);
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) sums[r][c] = hn::MulAdd(lanes.load(left + r * stride), weight, sums[r][c]);
    }
  });
#pragma GCC unroll 16
  for (int i = 0; i < Rows * group_cols; ++i)
    put(first_row + i / group_cols, i % group_cols, sum_of(sums[i / group_cols][i % group_cols]));
}

template <int Rows = most_rows, class Stored, class Put>
HWY_INLINE void dot_rows(const Tensor& a, int64_t first_row, const Group<Stored>& weights, const Group<Stored>& next,
                         const Put& put) {
  for (; first_row + Rows <= a.rows; first_row += Rows) dot_group<Rows>(a, first_row, weights, next, put);
  if constexpr (Rows > 1) dot_rows<Rows / 2>(a, first_row, weights, next, put);
}

/// The rows that `index_of` names for the places from `first` on. Places from `count` on repeat the last.
template <class Stored, class IndexOf>
HWY_INLINE Group<Stored> group_at(const Tensor& weights, int64_t first, int64_t count, const IndexOf& index_of) {
  Group<Stored> group;
  for (int c = 0; c < group_cols; ++c) group[c] = row<Stored>(weights, index_of(std::min(first + c, count - 1)));
  return group;
}

}  // namespace

void multiply_few_rows(const MatmulArgs& tile) {
  const Tensor out = tile.preactivation ? tile.preactivation : tile.out.tensor;
  with_stored_type(tile.b, [&]<class Stored>(const Stored* /*type*/) HWY_ATTR {
    // The weights that are fetched lie about a page ahead.
    const int64_t ahead = round_up(1 + 4096 / (tile.b.cols * sizeof(Stored)), group_cols);
    for (int64_t first = 0; first < out.cols; first += group_cols) {
      const auto put = [&](int64_t r, int64_t c, float sum) {
        if (first + c >= out.cols) return;
        float& to = row(out, r)[first + c];
        if (tile.b_scales) sum *= *row(tile.b_scales, first + c);
        to = tile.out.add ? to + sum : sum;
      };
      // A mapped file has small pages. Touching each one far ahead hides the look-up of its address.
      const auto* later = reinterpret_cast<const char*>(row<Stored>(tile.b, first)) + (128 << 10);
      for (size_t at = 0; at < group_cols * tile.b.stride * sizeof(Stored); at += 4096)
        __builtin_prefetch(later + at, 0, 2);
      dot_rows(tile.a, 0, group_at<Stored>(tile.b, first, out.cols, std::identity()),
               group_at<Stored>(tile.b, first + ahead, out.cols, std::identity()), put);
    }
  });
  if (tile.bias || tile.activation != Activation::none) cpu::finish_tile(tile);
}

void listed_logits(Threads& threads, const ListedLogitsArgs& args) {
  threads.share_ranges(args.out.rows, args.out.cols * args.x.cols / 8, [&](Range range) HWY_ATTR {
    with_stored_type(args.table, [&]<class Stored>(const Stored* /*type*/) HWY_ATTR {
      for (int64_t r = range.first; r < range.last; ++r) {
        const int32_t* list = row<int32_t>(args.lists, row<int32_t>(args.list_rows)[r]);
        const int64_t count = std::find_if(list, list + args.out.cols, [](int32_t token) { return token < 0; }) - list;
        const auto token_at = [&](int64_t place) { return list[place]; };
        float* out = row(args.out, r);
        for (int64_t first = 0; first < count; first += group_cols) {
          const auto put = [&](int64_t /*r*/, int64_t c, float sum) {
            if (first + c >= count) return;
            const int32_t token = list[first + c];
            out[first + c] =
                (args.scales ? sum * *row(args.scales, token) : sum) + (args.bias ? row(args.bias)[token] : 0);
          };
          dot_group<1>(args.x, r, group_at<Stored>(args.table, first, count, token_at),
                       group_at<Stored>(args.table, first + group_cols, count, token_at), put);
        }
        std::fill(out + count, out + args.out.cols, -INFINITY);
      }
    });
  });
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

HWY_EXPORT(multiply_few_rows);
void multiply_few_rows(const MatmulArgs& tile) { HWY_DYNAMIC_DISPATCH(multiply_few_rows)(tile); }

HWY_EXPORT(listed_logits);
void listed_logits(Threads& threads, const ListedLogitsArgs& args) {
  HWY_DYNAMIC_DISPATCH(listed_logits)(threads, args);
}

}  // namespace flowtrain::gpu::cpu
#endif
