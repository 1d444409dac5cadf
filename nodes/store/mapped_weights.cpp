#include "nodes/store/mapped_weights.h"

#include <stdexcept>

namespace flowtrain {

gpu::LazyTensor::Read with_place_of(const std::vector<gpu::LazyTensor>& parts, gpu::LazyTensor::Read read) {
  const auto* first = parts.front().read.target<ReadFromFile>();
  if (first == nullptr) return read;
  uint64_t end = first->offset;
  for (const gpu::LazyTensor& part : parts) {
    const auto* place = part.read.target<ReadFromFile>();
    if (place == nullptr || place->file != first->file || place->type != first->type || place->offset != end)
      return read;
    end += part.size() * size_of(place->type);
  }
  return ReadFromFile{std::move(read), first->file, first->offset, first->type};
}

MappedWeights::MappedWeights(const std::vector<gpu::LazyTensor>& weights) {
  for (const gpu::LazyTensor& tensor : weights) {
    const auto* place = tensor.read.target<ReadFromFile>();
    if (place == nullptr || tensor.shape.size() != 2 || place->offset % size_of(place->type) != 0) continue;
    const auto [entry, is_new] = files_.try_emplace(place->file);
    Mapping& mapping = entry->second;
    if (is_new) {
      mapping.stamp = place->file->stamp();
      mapping.bytes = place->file->map(mapping.stamp.size);
    }
    if (!mapping.bytes) continue;
    matrices_[tensor.name] = {mapping.bytes.get() + place->offset, place->type, tensor.shape[0], tensor.cols(),
                              tensor.cols()};
  }
}

void MappedWeights::check_unchanged() const {
  for (const auto& [file, mapping] : files_) {
    if (file->stamp() == mapping.stamp) continue;
    throw std::runtime_error(file->path().string() +
                             " was written to while its weights were in use.\n  Start the command again.");
  }
}

}  // namespace flowtrain
