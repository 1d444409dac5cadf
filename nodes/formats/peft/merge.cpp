#include "nodes/formats/peft/merge.h"

#include <algorithm>

#include "gpu/models/model.h"

namespace flowtrain {

std::vector<AdapterPlace> adapters_of(const gpu::ModelConfig& config) {
  gpu::Parameters parameters;
  gpu::make_model(config, parameters);
  std::vector<AdapterPlace> places;
  for (const gpu::Parameter& each : parameters.all()) {
    const auto [matrix, first_row] = each.adapted;
    if (matrix != nullptr)
      places.push_back(
          {each.name.substr(0, each.name.rfind("lora_b")), matrix->name, first_row, each.rows, matrix->cols});
  }
  return places;
}

void merge_adapters(SavedModel& model) {
  const int64_t rank = model.config.lora.rank;
  if (rank == 0) return;
  const float scale = model.config.lora.alpha / static_cast<float>(rank);
  for (const AdapterPlace& place : adapters_of(model.config)) {
    const int64_t in = place.in;
    const auto a = std::make_shared<const gpu::HostTensor>(
        gpu::find_tensor(model.weights, place.name + "lora_a.weight", {rank, in}).load());
    const auto b = std::make_shared<const gpu::HostTensor>(
        gpu::find_tensor(model.weights, place.name + "lora_b.weight", {place.rows, rank}).load());
    const auto matrix = std::ranges::find(model.weights, place.matrix, &gpu::LazyTensor::name);
    if (matrix == model.weights.end()) throw std::runtime_error(model.folder.string() + " lacks " + place.matrix + ".");
    matrix->type = gpu::DType::f32;
    matrix->read = [=, frozen = std::move(matrix->read)](int64_t first, std::span<float> values) {
      frozen(first, values);
      const int64_t end = std::min((first + std::ssize(values)) / in, place.first_row + place.rows);
      for (int64_t row = std::max(first / in, place.first_row); row < end; ++row) {
        float* sums = &values[row * in - first];
        for (int64_t k = 0; k < rank; ++k) {
          const float factor = scale * b->values[(row - place.first_row) * rank + k];
          const float* terms = &a->values[k * in];
#pragma omp simd
          for (int64_t column = 0; column < in; ++column) sums[column] += factor * terms[column];
        }
      }
    };
  }
  std::erase_if(model.weights, [](const gpu::LazyTensor& tensor) { return is_adapter_tensor(tensor.name); });
  model.config.lora = {};
}

}  // namespace flowtrain
