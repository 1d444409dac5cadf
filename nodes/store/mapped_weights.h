#pragma once

// A processor can read weights where they lie in their file's pages. That saves the time and the memory of a copy.

#include <map>
#include <memory>
#include <vector>

#include "gpu/host_tensor.h"
#include "nodes/common/io/file.h"

namespace flowtrain {

/// A tensor's `read` whose values are those that lie end to end in a file. Since the place is a part of the `read`, a
/// tensor that is given other values loses it.
struct ReadFromFile {
  gpu::LazyTensor::Read read;
  std::shared_ptr<const File> file;
  uint64_t offset = 0;
  gpu::DType type = gpu::DType::f32;

  void operator()(int64_t first, std::span<float> values) const { read(first, values); }
};

/// Returns `read`, which gives the values of `parts` in turn, with their place if they follow each other in a file.
gpu::LazyTensor::Read with_place_of(const std::vector<gpu::LazyTensor>& parts, gpu::LazyTensor::Read read);

/// Maps the files of those matrices that have a place in one, for as long as it lives.
class MappedWeights {
 public:
  MappedWeights() = default;
  explicit MappedWeights(const std::vector<gpu::LazyTensor>& weights);

  /// The mapped matrices by name. They must not be written to.
  const std::map<std::string, gpu::Tensor>& matrices() const { return matrices_; }
  /// Throws if a file has been written to since it was mapped. One that was replaced or removed is still whole.
  void check_unchanged() const;

 private:
  struct Mapping {
    File::Stamp stamp;
    std::shared_ptr<std::byte> bytes;
  };

  std::map<std::shared_ptr<const File>, Mapping> files_;
  std::map<std::string, gpu::Tensor> matrices_;
};

}  // namespace flowtrain
