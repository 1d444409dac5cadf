#include "gpu/floats.h"

#include <algorithm>
#include <bit>

#include "gpu/narrow.h"

namespace flowtrain::gpu {

/// A GPU keeps pinned memory of each size that it has downloaded, so a large matrix comes in parts.
template <class Value>
static void download_in_parts(Backend& backend, const Tensor& tensor, std::vector<Value>& values) {
  const int64_t each = std::max<int64_t>(1, (16 << 20) / std::max<int64_t>(1, tensor.cols));
  for (int64_t row = 0; row < tensor.rows; row += each)
    backend.download(values.data() + row * tensor.cols, tensor.row_range(row, std::min(each, tensor.rows - row)));
}

std::vector<float> download_floats(Backend& backend, const Tensor& tensor) {
  std::vector<float> values(tensor.rows * tensor.cols);
  if (tensor.type == DType::f32) {
    download_in_parts(backend, tensor, values);
    return values;
  }
  std::vector<uint16_t> halves(values.size());
  download_in_parts(backend, tensor, halves);
  std::ranges::transform(halves, values.begin(), [](uint16_t half) { return from_bf16(half); });
  return values;
}

void upload_floats(Backend& backend, const Tensor& tensor, std::span<const float> values) {
  if (tensor.type == DType::f32) {
    backend.upload(tensor, values.data());
    return;
  }
  std::vector<uint16_t> halves(values.size());
#pragma omp simd
  for (size_t index = 0; index < values.size(); ++index) halves[index] = to_bf16(values[index]);
  backend.upload(tensor, halves.data());
}

}  // namespace flowtrain::gpu
