// Matrix products. We cut the output into a tile for each thread, which product.cpp computes. oneDNN is faster where
// the left operand is transposed, as for a weight's gradient.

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

/// Piece `index` of `pieces`, cut at a multiple of `unit`.
Range piece(int64_t size, int index, int pieces, int64_t unit) {
  const auto edge = [&](int at) { return std::min(size, round_up(size * at / pieces, unit)); };
  return {index, edge(index), edge(index + 1)};
}

void multiply(const MatmulArgs& tile) {
  const Tensor& out = tile.preactivation ? tile.preactivation : tile.out.tensor;

  const dnnl_status_t status =
      dnnl_sgemm(tile.transpose_a ? 'T' : 'N', tile.transpose_b ? 'T' : 'N', out.rows, out.cols, tile.depth(), 1,
                 row(tile.a), tile.a.stride, row(tile.b), tile.b.stride, tile.out.add ? 1 : 0, row(out), out.stride);
  if (status != dnnl_success) {
    throw std::runtime_error(fmt::format("matmul: oneDNN failed with status {} on m={}, n={}, k={}",
                                         static_cast<int>(status), out.rows, out.cols, tile.depth()));
  }
}

/// A product with packed f32 weights. Any thread can compute any part of it with no set-up, and to the same bits, so
/// the threads share out each other's tiles. One panel of the weights must fit in `block_floats`.
void multiply_packed(Threads& threads, const MatmulArgs& args, const Grid& grid) {
  constexpr int64_t task_rows = 24;
  const Tensor& out = args.out.tensor;
  const int64_t tile_rows = round_up((out.rows + grid.rows - 1) / grid.rows, strip_rows);
  const int64_t tile_cols = round_up((out.cols + grid.cols - 1) / grid.cols, packed_columns);
  // Tasks go down a block of columns, whose weights stay in the second-level cache.
  const int64_t most_cols = block_floats() / args.depth() / packed_columns * packed_columns;
  const int64_t task_cols = round_up(even_piece(tile_cols, most_cols), packed_columns);
  const int64_t down = (tile_rows + task_rows - 1) / task_rows;
  const int64_t across = (tile_cols + task_cols - 1) / task_cols;
  threads.share(grid.rows * grid.cols, down * across, [&](int part, int owner, int64_t task) {
    const int64_t top = owner / grid.cols * tile_rows;
    const int64_t left = owner % grid.cols * tile_cols;
    const int64_t first_row = top + task % down * task_rows;
    const int64_t first_col = left + task / down * task_cols;
    const int64_t rows = std::min({first_row + task_rows, top + tile_rows, out.rows}) - first_row;
    const int64_t cols = std::min({first_col + task_cols, left + tile_cols, out.cols}) - first_col;
    if (rows > 0 && cols > 0) multiply_tile(threads, part, args.rows(first_row, rows).columns(first_col, cols));
  });
}

}  // namespace

void matmul(Threads& threads, const MatmulArgs& args, DType products) {
  const Tensor& out = args.out.tensor;
  constexpr int64_t products_per_operation = 16;
  // With few rows, reading the other operand takes the time, and packing it would take more.
  const bool few_rows =
      args.transpose_b && !args.transpose_a && !args.packed_b && out.rows <= (args.b.type == DType::f32 ? 8 : 16);
  const int parts =
      threads.parts_for(std::max<int64_t>(out.rows, 4) * out.cols * args.depth() / products_per_operation);
  // With few rows, rounding the other operand would take longer than the product.
  const bool rounds = products == DType::bf16 && out.rows >= 32 && !args.packed_b && args.b.type == DType::f32;
  const Grid grid = out.rows <= 16 ? Grid{1, parts} : choose_grid(args, parts);
  // Past that depth, one panel of weights would outgrow the cache.
  if (args.packed_b && args.packed_b.type == DType::f32 && parts > 1 && out.rows >= 48 &&
      args.depth() * packed_columns <= block_floats())
    return multiply_packed(threads, args, grid);
  threads.run(parts, [&](int part) {
    const Range rows = piece(out.rows, part / grid.cols, grid.rows, 16);
    const Range cols = piece(out.cols, part % grid.cols, grid.cols, args.packed_b ? packed_columns : 16);
    if (rows.first == rows.last || cols.first == cols.last) return;
    const MatmulArgs tile = args.rows(rows.first, rows.last - rows.first).columns(cols.first, cols.last - cols.first);
    if (few_rows) return multiply_few_rows(tile);
    if (args.packed_b && args.packed_b.type == DType::i8) return multiply_tile_in_int8(threads, part, tile);
    if (!rounds && !args.transpose_a) return multiply_tile(threads, part, tile);
    if (rounds) {
      multiply_tile_in_bf16(threads, part, tile);
    } else {
      multiply(tile);
    }
    if (tile.bias || tile.activation != Activation::none) finish_tile(tile);
  });
}

void pack(Threads& threads, const MatmulArgs& product) {
  const Tensor& b = product.b;
  const int parts = threads.parts_for(b.rows * b.cols);
  MatmulArgs whole = product;
  whole.a.cols = product.transpose_b ? b.cols : b.rows;  // It gives the depth.
  threads.run(parts, [&](int part) {
    const Range cols = piece(product.transpose_b ? b.rows : b.cols, part, parts, packed_columns);
    if (cols.first == cols.last) return;
    const MatmulArgs tile = whole.columns(cols.first, cols.last - cols.first);
    if (tile.packed_b.type == DType::i8) return pack_in_int8(threads, part, tile);
    pack_panels(tile.b, tile.transpose_b, row(tile.packed_b));
  });
}

}  // namespace flowtrain::gpu::cpu
