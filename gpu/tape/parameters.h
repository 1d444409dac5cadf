#pragma once

// Holds a model's trainable weights and their gradients on a device.

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gpu/backend.h"
#include "gpu/host_tensor.h"
#include "gpu/tape/init.h"
#include "gpu/tape/shards.h"

namespace flowtrain::gpu {

struct Parameter {
  enum class Kind : std::uint8_t { matrix, vector };
  enum class Role : std::uint8_t {
    other,
    hidden,     ///< A matrix inside a Transformer's layers.
    embedding,  ///< A Transformer's table of tokens, at its input or its output.
    adapter,    ///< One of LoRA's two matrices.
  };

  std::string name;
  Kind kind = Kind::matrix;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t offset = 0;  ///< In elements, in each flat buffer.
  Tensor weight;       ///< What ops read: the master or its average, in the compute type.
  Tensor gradient;     ///< f32. A frozen matrix has none, and a frozen vector's is only room that kernels write to.
  Role role = Role::other;
  /// For an adapter's second matrix: the frozen matrix that the pair adds to, and the first row that it adds to.
  std::pair<const Parameter*, int64_t> adapted;
  /// A frozen parameter has no master and no place in the flat buffers. If it is hidden or an embedding, `weight` may
  /// be narrower than the compute type.
  bool frozen = false;
  bool borrowed = false;  ///< Its `weight` is host memory that another owns and has filled.
  Tensor scales;          ///< f32 [rows, 1], where `weight` is i8: what each row is multiplied by.
  bool has_gradient = false;
  int open_uses = 0;           ///< Ops of the current pass whose backward has yet to run.
  float first_value = 0;       ///< The initial value of each element of a vector.
  std::optional<Init> init;    ///< How a matrix is initialized, in place of the model's `Init`.
  std::vector<int64_t> parts;  ///< The rows of each matrix that is fused into a hidden one. Empty stands for one.

  std::vector<int64_t> shape() const { return kind == Kind::matrix ? std::vector{rows, cols} : std::vector{cols}; }
};

/// How the devices of a run divide the master weights and the optimizer's state. As it stands here, they do not.
struct Sharding {
  DevicePlace place;
  bool whole_matrices = false;  ///< Each hidden matrix, or each part of a fused one, is on one device.
};

/// A model's parameters. Those that train are slices of flat buffers: all matrices first, then all vectors.
/// Declare them, then call `allocate` once. References to them stay valid.
class Parameters {
 public:
  Parameter& matrix(std::string name, int64_t rows, int64_t cols, Parameter::Role role = Parameter::Role::other);
  Parameter& bias(std::string name, int64_t size, float first_value = 0);
  Parameter& gain(std::string name, int64_t size) { return bias(std::move(name), size, 1); }

  /// Freezes every parameter, or every one but the adapters. Hidden matrices and embeddings are then held in `type`, if
  /// that is narrower than the compute type. Call it before `allocate`.
  void freeze(DType type, bool keep_adapters);
  /// Offers values in host memory, by name, which must outlive this object. A frozen parameter reads them where they
  /// lie if its back end can, and they have its shape and type. Call it before `allocate`.
  void borrow(std::map<std::string, Tensor> values) { offered_ = std::move(values); }
  /// Allocates the buffers on `backend`. All values start as zeros.
  void allocate(Backend& backend, const Sharding& sharding = {});
  /// The division of the flat buffers that `sharding` gives. The parameters must be allocated.
  Shards divide(const Sharding& sharding) const;
  /// Gives the parameters, or only the adapters, their first values. Each depends only on the seed, the parameter's
  /// name and its place.
  void initialize(const Init& init, uint64_t seed, bool only_adapters = false);

  /// Makes the next write to each gradient assign.
  void forget_gradients();
  /// Zeroes each gradient that nothing has written since `forget_gradients`.
  void complete_gradients();

  /// The frozen parameters, none of which may be held in i8.
  std::vector<HostTensor> download_frozen() const;
  /// Sets the parameters that train, or all of them if none does.
  void load(const std::vector<HostTensor>& weights);
  /// Sets each parameter, frozen or not, from the tensor of its name, a piece at a time. One that has no tensor keeps
  /// its values if `may_lack` says so, and is otherwise an error. A borrowed one's tensor is only read, for its errors.
  void load(const std::vector<LazyTensor>& weights, const std::function<bool(const Parameter&)>& may_lack);
  /// Sets whole rows of a parameter, from the element `first` on: its weight, and what this device has of its master.
  void put(const Parameter& parameter, int64_t first, std::span<const float> values);
  /// Has ops read `source`: the masters, or another f32 buffer that holds the same spans. Go back to the masters before
  /// either changes. With sharded state, it may return a flat buffer in which only this device's part is in place, and
  /// the caller must then gather the others' parts into that. It may overwrite the gradients.
  Tensor read_from(const PartialBuffer& source);

  const std::deque<Parameter>& all() const { return all_; }
  const std::vector<Parameter*>& trained() const { return trained_; }
  const Shards& shards() const { return shards_; }
  bool sharded() const { return shards_.place().count > 1; }
  /// f32: the spans that this device owns.
  const PartialBuffer& masters() const { return masters_; }
  const Tensor& gradients() const { return gradients_.tensor(); }
  /// All the weights that train, in the compute type. Where that is f32, the masters are a part of them.
  const Tensor& weights() const { return weights_.tensor(); }
  /// Where the matrices end in the flat buffers.
  int64_t matrices_end() const { return matrices_end_; }
  /// The number of values, or only of those that train.
  int64_t count(bool only_trained = false) const;

 private:
  Parameter& declare(std::string name, Parameter::Kind kind, int64_t rows, int64_t cols);
  void allocate_frozen();

  std::deque<Parameter> all_;
  std::vector<Parameter*> trained_;
  DType frozen_type_ = DType::f32;
  std::vector<DeviceBuffer> frozen_;
  std::map<std::string, Tensor> offered_;
  Backend* backend_ = nullptr;
  Shards shards_;
  DeviceBuffer weights_;
  PartialBuffer masters_;
  DeviceBuffer gradients_;
  bool reads_masters_ = true;
  int64_t size_ = 0;
  int64_t matrices_end_ = 0;
};

}  // namespace flowtrain::gpu
