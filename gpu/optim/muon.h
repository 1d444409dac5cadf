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

  /// From now on, this device does only its share of the matrices, and gets the rest from the others. `collective`
  /// must outlive every later `run`.
  void divide(Collective& collective, int64_t device, int64_t devices);

  /// Replaces the gradient of each of its matrices by the direction. `ranges` are the stretches of the flat gradient
  /// that hold those matrices, and nothing else.
  void run(const std::vector<Tensor>& ranges);

 private:
  struct Matrix {
    Tensor values;  ///< f32, dense.
    bool is_own = true;
  };

  void orthogonalize(const Tensor& matrix);
  /// Sets `to` to `factor` times the Gram matrix of the rows or the columns of `x`, plus `diagonal` times the identity.
  void gram(const Tensor& x, bool of_columns, float factor, float diagonal, const Tensor& to);
  Tensor view(const DeviceBuffer& buffer, int64_t rows, int64_t cols) const;

  Backend& backend_;
  std::vector<Matrix> matrices_;
  Collective* collective_ = nullptr;
  DeviceBuffer norm_;
  DeviceBuffer iterate_;
  DeviceBuffer next_iterate_;
  DeviceBuffer square_;
  DeviceBuffer product_;  ///< f32
};

}  // namespace flowtrain::gpu
