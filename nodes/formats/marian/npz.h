#pragma once

// Marian keeps a model as NumPy's .npz: a zip archive of arrays, with its options as one of them.

#include "gpu/host_tensor.h"
#include "nodes/common/io/file_system.h"

namespace flowtrain::marian {

struct Npz {
  std::string options;  ///< The YAML of `special:model.yml`. Empty if there is none.
  std::vector<gpu::HostTensor> tensors;
};

/// Reads the options, and with `with_tensors` the other arrays too. Throws, with the file's name.
Npz read_npz(const Path& file, bool with_tensors);

/// The file's content, uncompressed and with each size before its array, as Marian needs it.
Content npz_content(Npz npz);

}  // namespace flowtrain::marian
