#pragma once

// Muon (Jordan et al., 2024) moves each matrix along its momentum, made nearly orthogonal by a Newton-Schulz iteration.

#include <vector>

#include "gpu/collective/collective.h"
#include "gpu/tape/parameters.h"

namespace flowtrain::gpu {

/// Turns the momentum of the matrices inside a Transformer's layers into Muon's directions. The parts of a fused matrix
/// count as matrices of their own.
class Orthogonalizer {
 public:
  static bool takes(const Parameter& parameter) { return parameter.role == Parameter::Role::hidden; }

  /// `parameters` must be allocated.
  Orthogonalizer(Backend& backend, const Parameters& parameters);

  /// From now on, this device does only the matrices that it owns, which `shards` must keep whole. With a `collective`,
  /// which must outlive every later `run`, it gets the other directions from their owners.
  void divide(const Shards& shards, Collective* collective);

  /// Replaces the gradient of each of its matrices by the direction.
  void run();

 private:
  struct Matrix {
    Tensor values;       ///< f32, dense.
    int64_t offset = 0;  ///< Where it begins in the flat buffers.
    Owner owner{0};
  };

  void orthogonalize(const Tensor& matrix);
  /// Sets `to` to `factor` times the Gram matrix of the rows or the columns of `x`, plus `diagonal` times the identity.
  void gram(const Tensor& x, bool of_columns, float factor, float diagonal, const Tensor& to);
  Tensor view(const DeviceBuffer& buffer, int64_t rows, int64_t cols) const;

  Backend& backend_;
  std::vector<Matrix> matrices_;
  int64_t device_ = 0;
  Collective* collective_ = nullptr;
  DeviceBuffer norm_;
  DeviceBuffer iterate_;
  DeviceBuffer next_iterate_;
  DeviceBuffer square_;
  DeviceBuffer product_;  ///< f32
};

}  // namespace flowtrain::gpu
