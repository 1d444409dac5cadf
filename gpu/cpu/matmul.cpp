// Matrix products. We cut the output into a tile for each thread, and oneDNN computes each tile on one thread.

#include <fmt/core.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <stdexcept>

#include "gpu/cpu/kernels.h"

namespace flowtrain::gpu::cpu {
namespace {

struct Grid {
  int rows = 1;
  int cols = 1;
};

/// The cut whose tiles read the least of the two operands. Cutting by rows counts extra, since the ops on either
/// side give each thread those same rows.
Grid choose_grid(const MatmulArgs& args, int parts) {
  const double row_cost = args.transpose_a ? 1 : 4;
  Grid best;
  double least = -1;
  for (int rows = parts; rows >= 1; --rows) {
    if (parts % rows != 0) continue;
    const int cols = parts / rows;
    const double cost = row_cost * args.out.tensor.rows / rows + static_cast<double>(args.out.tensor.cols) / cols;
    if (least < 0 || cost < least) {
      least = cost;
      best = {rows, cols};
    }
  }
  return best;
}

/// Piece `index` of `pieces`, cut at whole cache lines.
Range piece(int64_t size, int index, int pieces) {
  const auto edge = [&](int at) { return std::min(size, round_up(size * at / pieces, 16)); };
  return {index, edge(index), edge(index + 1)};
}

MatmulArgs tile_of(MatmulArgs args, Range rows, Range cols) {
  const int64_t m = rows.last - rows.first;
  const int64_t n = cols.last - cols.first;
  args.a = args.transpose_a ? args.a.col_range(rows.first, m) : args.a.row_range(rows.first, m);
  args.b = args.transpose_b ? args.b.row_range(cols.first, n) : args.b.col_range(cols.first, n);
  args.out.tensor = args.out.tensor.row_range(rows.first, m).col_range(cols.first, n);
  if (args.bias) args.bias = args.bias.col_range(cols.first, n);
  if (args.preactivation) args.preactivation = args.preactivation.row_range(rows.first, m).col_range(cols.first, n);
  return args;
}

int64_t depth_of(const MatmulArgs& args) { return args.transpose_a ? args.a.rows : args.a.cols; }

void multiply(const MatmulArgs& tile) {
  const Tensor& out = tile.preactivation ? tile.preactivation : tile.out.tensor;
  if (out.rows == 0 || out.cols == 0) return;
  const dnnl_status_t status =
      dnnl_sgemm(tile.transpose_a ? 'T' : 'N', tile.transpose_b ? 'T' : 'N', out.rows, out.cols, depth_of(tile), 1,
                 row(tile.a), tile.a.stride, row(tile.b), tile.b.stride, tile.out.add ? 1 : 0, row(out), out.stride);
  if (status != dnnl_success) {
    throw std::runtime_error(fmt::format("matmul: oneDNN failed with status {} on m={}, n={}, k={}",
                                         static_cast<int>(status), out.rows, out.cols, depth_of(tile)));
  }
  if (tile.bias || tile.activation != Activation::none) finish_tile(tile);
}

}  // namespace

void matmul(Threads& threads, const MatmulArgs& args) {
  const Tensor& out = args.out.tensor;
  constexpr int64_t products_per_operation = 16;
  const int parts = threads.parts_for(out.rows * out.cols * depth_of(args) / products_per_operation);
  const Grid grid = choose_grid(args, parts);
  threads.run(parts, [&](int part) {
    multiply(tile_of(args, piece(out.rows, part / grid.cols, grid.rows), piece(out.cols, part % grid.cols, grid.cols)));
  });
}

}  // namespace flowtrain::gpu::cpu
