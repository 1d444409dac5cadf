#include "nodes/formats/elmo/hdf5.h"

#include <fmt/format.h>
#include <hdf5.h>

#include <cerrno>
#include <cstring>
#include <numeric>
#include <stdexcept>

namespace flowtrain {
namespace {

/// Any of the library's handles.
class Handle {
 public:
  Handle(hid_t id, const std::string& failure) : id_(id) {
    if (id < 0) throw std::runtime_error(failure);
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }

  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

Handle access_list() {
  H5dont_atexit();  // Its own clean-up crashes on a file that could not be closed.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return {H5Pcreate(H5P_FILE_ACCESS), "cannot be opened, as HDF5 does not start"};
}

[[noreturn]] void fail_to_write() {
  throw std::runtime_error(fmt::format("cannot be written: {}", std::strerror(errno)));
}

Handle open_tensor(hid_t file, const std::string& name) {
  return {H5Dopen2(file, name.c_str(), H5P_DEFAULT), "lacks the tensor " + name};
}

}  // namespace

Hdf5File Hdf5File::open(const Path& path) {
  const Handle access = access_list();
  H5Pset_file_locking(*access, false, true);  // Cluster file systems often have no locks.
  const hid_t id = H5Fopen(path.c_str(), H5F_ACC_RDONLY, *access);
  if (id < 0) throw std::runtime_error("is cut short, or not an HDF5 file");
  return Hdf5File(id);
}

Hdf5File Hdf5File::create(const Path& path) {
  const Handle access = access_list();
  H5Pset_file_locking(*access, false, true);
  const hid_t id = H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, *access);
  if (id < 0) fail_to_write();
  return Hdf5File(id);
}

Hdf5File Hdf5File::in_memory() {
  const Handle access = access_list();
  H5Pset_fapl_core(*access, 1 << 20, false);
  // The library first tries to open the name, and this one is never a file.
  const hid_t id = H5Fcreate("/dev/null/memory", H5F_ACC_TRUNC, H5P_DEFAULT, *access);
  if (id < 0) fail_to_write();
  return Hdf5File(id);
}

Hdf5File::~Hdf5File() { H5Fclose(id_); }

std::vector<int64_t> Hdf5File::shape_of(const std::string& name) const {
  const Handle space(H5Dget_space(*open_tensor(id_, name)), "is damaged at the tensor " + name);
  std::array<hsize_t, H5S_MAX_RANK> extents{};
  const int rank = H5Sget_simple_extent_dims(*space, extents.data(), nullptr);
  return {extents.begin(), extents.begin() + std::max(rank, 0)};
}

gpu::HostTensor Hdf5File::read(const std::string& name, const std::vector<int64_t>& shape) const {
  if (const std::vector<int64_t> found = shape_of(name); found != shape) {
    throw std::runtime_error(fmt::format("has the tensor {} as [{}], but the model needs [{}]", name,
                                         fmt::join(found, ", "), fmt::join(shape, ", ")));
  }
  gpu::HostTensor tensor{
      name, shape, std::vector<float>(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()))};
  if (H5Dread(*open_tensor(id_, name), H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, tensor.values.data()) >= 0)
    return tensor;
  throw std::runtime_error("is damaged, or holds no numbers, at the tensor " + name);
}

void Hdf5File::write(const gpu::HostTensor& tensor) const {
  const std::string failure = "cannot take the tensor " + tensor.name;
  const std::vector<hsize_t> extents(tensor.shape.begin(), tensor.shape.end());
  const Handle space(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr), failure);
  const Handle links(H5Pcreate(H5P_LINK_CREATE), failure);
  H5Pset_create_intermediate_group(*links, 1);
  const Handle options(H5Pcreate(H5P_DATASET_CREATE), failure);
  H5Pset_obj_track_times(*options, false);
  const Handle data(H5Dcreate2(id_, tensor.name.c_str(), H5T_IEEE_F32LE, *space, *links, *options, H5P_DEFAULT),
                    failure);
  if (tensor.values.empty()) return;
  if (H5Dwrite(*data, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, tensor.values.data()) < 0 || H5Dflush(*data) < 0)
    fail_to_write();
}

void Hdf5File::flush() const {
  if (H5Fflush(id_, H5F_SCOPE_LOCAL) < 0) fail_to_write();
}

std::string Hdf5File::image() const {
  flush();
  std::string bytes(std::max<ssize_t>(0, H5Fget_file_image(id_, nullptr, 0)), '\0');
  if (bytes.empty() || H5Fget_file_image(id_, bytes.data(), bytes.size()) < 0) fail_to_write();
  return bytes;
}

}  // namespace flowtrain
