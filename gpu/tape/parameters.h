#pragma once

// Holds a model's trainable weights and their gradients on a device.

#include <deque>
#include <string>
#include <vector>

#include <optional>
#include "gpu/backend.h"
#include "gpu/host_tensor.h"
#include "gpu/tape/init.h"

namespace flowtrain::gpu {

struct Parameter {
  enum class Kind : std::uint8_t { matrix, vector };

  std::string name;
  Kind kind = Kind::matrix;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t offset = 0;  ///< In elements, in each flat buffer.
  Tensor weight;       ///< What ops read: the master or its average, in the compute type.
  Tensor gradient;     ///< f32
  bool has_gradient = false;
  int open_uses = 0;         ///< Ops of the current pass whose backward has yet to run.
  float first_value = 0;     ///< The initial value of each element of a vector.
  std::optional<Init> init;  ///< How a matrix is initialized, in place of the model's `Init`.
};

/// A model's parameters, as slices of flat buffers: all matrices first, then all vectors.
/// Declare them, then call `allocate` once. References to them stay valid.
class Parameters {
 public:
  Parameter& matrix(std::string name, int64_t rows, int64_t cols);
  Parameter& bias(std::string name, int64_t size, float first_value = 0);
  Parameter& gain(std::string name, int64_t size) { return bias(std::move(name), size, 1); }

  /// Allocates the flat buffers on `backend`. All values start as zeros.
  void allocate(Backend& backend, bool with_gradients = true);
  /// Gives the parameters their first values. Each depends only on the seed, the parameter's name and its place.
  void initialize(const Init& init, uint64_t seed);

  /// Makes the next write to each gradient assign.
  void forget_gradients();
  /// Zeroes each gradient that nothing has written since `forget_gradients`.
  void complete_gradients();

  /// Each parameter's slice of a flat f32 buffer, named `prefix` plus its own name.
  std::vector<HostTensor> download(const Tensor& flat, const std::string& prefix = "") const;
  /// Fills each parameter's slice of a flat f32 buffer from the tensor named `prefix` plus its own name. Throws, naming
  /// the tensor, when one is missing or has another shape.
  void upload(const Tensor& flat, const std::vector<HostTensor>& tensors, const std::string& prefix = "");
  /// Sets the masters and the weights that ops read.
  void load(const std::vector<HostTensor>& weights, const std::string& prefix = "");
  /// Has ops read `flat`: the masters, or another f32 buffer of their layout. Go back to the masters before either
  /// changes. It costs nothing where they already read it.
  void read_from(const Tensor& flat);

  const std::deque<Parameter>& all() const { return all_; }
  const Tensor& masters() const { return masters_.tensor(); }
  const Tensor& gradients() const { return gradients_.tensor(); }
  const Tensor& weights() const { return converted_.tensor() ? converted_.tensor() : masters(); }
  /// Where the matrices end in the flat buffers.
  int64_t matrices_end() const { return matrices_end_; }
  /// The number of trained values.
  int64_t count() const;

 private:
  Parameter& declare(std::string name, Parameter::Kind kind, int64_t rows, int64_t cols);
  void refresh_weights(const Tensor& flat);

  std::deque<Parameter> all_;
  Backend* backend_ = nullptr;
  DeviceBuffer masters_;
  DeviceBuffer gradients_;
  DeviceBuffer converted_;
  const void* read_ = nullptr;  // The buffer whose values ops read.
  int64_t matrices_end_ = 0;
};

}  // namespace flowtrain::gpu
