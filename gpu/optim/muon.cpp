#include "gpu/optim/muon.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace flowtrain::gpu {
namespace {

constexpr int muon_iterations = 5;
// An iteration multiplies X by a + bA + cA², where A is its Gram matrix. That equals c(A + shift)² + rest, which takes
// two symmetric products and no further pass over X.
constexpr double muon_a = 3.4445;
constexpr double muon_b = -4.7750;
constexpr double muon_c = 2.0315;
constexpr double muon_shift = muon_b / (2 * muon_c);
constexpr double muon_rest = muon_a - muon_c * muon_shift * muon_shift;

}  // namespace

Orthogonalizer::Orthogonalizer(Backend& backend, const Parameters& parameters)
    : backend_(backend), norm_(backend, DType::f64, sizeof(UpdateStatus) / sizeof(double)) {
  int64_t largest = 1;
  int64_t largest_square = 1;
  for (const Parameter* parameter : parameters.trained()) {
    if (!takes(*parameter)) continue;
    int64_t first = 0;
    for (const int64_t rows : parameter->parts.empty() ? std::vector{parameter->rows} : parameter->parts) {
      matrices_.push_back({parameter->gradient.row_range(first, rows), parameter->offset + first * parameter->cols});
      first += rows;
      const int64_t side = std::min(rows, parameter->cols);
      largest = std::max(largest, rows * backend.row_stride(parameter->cols));
      largest_square = std::max(largest_square, side * backend.row_stride(side));
    }
  }
  iterate_ = DeviceBuffer(backend, backend.compute_type(), largest);
  next_iterate_ = DeviceBuffer(backend, backend.compute_type(), largest);
  square_ = DeviceBuffer(backend, backend.compute_type(), largest_square);
  product_ = DeviceBuffer(backend, DType::f32, largest_square);
}

void Orthogonalizer::divide(const Shards& shards, Collective* collective) {
  device_ = shards.place().index;
  collective_ = collective;
  for (Matrix& matrix : matrices_) matrix.owner = shards.owner_at(matrix.offset);
}

void Orthogonalizer::run() {
  for (const Matrix& matrix : matrices_) {
    if (matrix.owner.device == device_) orthogonalize(matrix.values);
  }
  if (collective_ == nullptr) return;
  for (const Matrix& matrix : matrices_)
    collective_->start_gather(matrix.values.slice(0, 1, matrix.values.rows * matrix.values.cols), matrix.owner);
  collective_->finish();
}

Tensor Orthogonalizer::view(const DeviceBuffer& buffer, int64_t rows, int64_t cols) const {
  return {buffer.tensor().data, buffer.tensor().type, rows, cols, backend_.row_stride(cols)};
}

void Orthogonalizer::orthogonalize(const Tensor& matrix) {
  const bool tall = matrix.rows > matrix.cols;
  const int64_t side = tall ? matrix.cols : matrix.rows;
  const Tensor square = view(square_, side, side);
  Tensor x = view(iterate_, matrix.rows, matrix.cols);
  Tensor next = view(next_iterate_, matrix.rows, matrix.cols);
  backend_.gradient_norm({.gradient = matrix.slice(0, 1, matrix.rows * matrix.cols), .status = norm_.tensor()});
  backend_.scale_and_shift({.from = matrix, .norm = norm_.tensor(), .to = x});
  for (int iteration = 1; iteration <= muon_iterations; ++iteration) {
    const bool last = iteration == muon_iterations;
    // A tall matrix is scaled up, so that its values move as far as a square one's of the same width.
    const double scale = last ? std::sqrt(static_cast<double>(matrix.rows) / static_cast<double>(side)) : 1;
    gram(x, tall, 1, static_cast<float>(muon_shift), square);
    gram(square, false, static_cast<float>(scale * muon_c), static_cast<float>(scale * muon_rest), square);
    backend_.matmul({.a = tall ? x : square, .b = tall ? square : x, .out = {last ? matrix : next}});
    std::swap(x, next);
  }
}

void Orthogonalizer::gram(const Tensor& x, bool of_columns, float factor, float diagonal, const Tensor& to) {
  const int64_t side = to.rows;
  const Tensor product = view(product_, side, side);
  // Only the bands of rows up to the diagonal are multiplied. A GPU needs far larger ones to keep busy.
  const int64_t least_band = backend_.uses_host_memory() ? 64 : 1024;
  const int64_t bands = std::clamp<int64_t>(side / least_band, 1, 4);
  const int64_t band = round_up((side + bands - 1) / bands, padded_rows);
  for (int64_t first = 0; first < side; first += band) {
    const int64_t end = std::min(side, first + band);
    const MatmulArgs whole{.a = x, .transpose_a = of_columns, .b = x, .transpose_b = !of_columns, .out = {product}};
    backend_.matmul(whole.rows(first, end - first).columns(0, end));
  }
  backend_.scale_and_shift({.from = product, .factor = factor, .diagonal = diagonal, .band = band, .to = to});
}

}  // namespace flowtrain::gpu
