#pragma once

// ELMo's weights and vectors are read and written through this wrapper of the HDF5 library.

#include "gpu/host_tensor.h"
#include "nodes/common/io/file.h"

namespace flowtrain {

/// An HDF5 file of f32 tensors, whose names are paths such as "CNN/b_cnn_0". One thread in the process at a time may
/// use any. Its errors complete a sentence that begins with the file's name.
class Hdf5File {
 public:
  static Hdf5File open(const Path& path);
  /// Empties a file that exists.
  static Hdf5File create(const Path& path);
  static Hdf5File in_memory();
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;
  ~Hdf5File();

  /// Throws, naming the tensor, when it is missing or has another shape.
  gpu::HostTensor read(const std::string& name, const std::vector<int64_t>& shape) const;
  std::vector<int64_t> shape_of(const std::string& name) const;
  void write(const gpu::HostTensor& tensor) const;
  /// Hands all that was written to the system.
  void flush() const;
  /// The bytes of the whole file.
  std::string image() const;

 private:
  explicit Hdf5File(int64_t id) : id_(id) {}

  int64_t id_;
};

}  // namespace flowtrain
