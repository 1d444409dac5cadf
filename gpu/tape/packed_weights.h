#pragma once

// Outside training the weights do not change, so a back end that packs its operands need do so only once.

#include <map>

#include "gpu/tape/parameters.h"

namespace flowtrain::gpu {

/// Keeps the packed copies of a model's matrices. In f32 they only save time, so they are made while a budget lasts. In
/// i8 they are what the products read, so every matrix gets one.
class PackedWeights {
 public:
  PackedWeights(Backend& backend, int64_t budget) : backend_(backend), budget_(budget) {}

  /// Returns `product`, whose right operand is `weight` transposed, with its `packed_b` if that is worth having.
  MatmulArgs use(MatmulArgs product, const Parameter& weight);
  /// Frees the copies. Call it before any weight changes.
  void clear();

 private:
  struct Copy {
    Backend::Memory memory;
    Tensor values;
  };

  Backend& backend_;
  int64_t budget_;
  int64_t bytes_ = 0;
  std::map<const Parameter*, Copy> copies_;
};

}  // namespace flowtrain::gpu
