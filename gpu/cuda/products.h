#pragma once

// Implements the CUDA back end's `matmul` with cuBLAS and cuBLASLt.

#include <cublasLt.h>
#include <cublas_v2.h>

#include <array>
#include <map>

#include "gpu/cuda/handles.h"
#include "gpu/cuda/kernels.h"

namespace flowtrain::gpu::cuda {

/// Matrix products, summed in f32. cuBLAS is column-major, so it is asked for the transpose, outᵀ = bᵀ · aᵀ, which is
/// the same memory. The algorithm depends only on the shapes, never on timing or on earlier calls.
class Products {
 public:
  Products(const Queue& queue, bool use_lt);

  void matmul(const MatmulArgs& args);

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  struct Plan {
    Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
    Layout first, second, out;
    cublasLtMatmulAlgo_t algorithm{};
    bool found = false;
  };

  /// Returns false, having done nothing, when cuBLASLt has no algorithm for the shapes.
  bool multiply_fused(const MatmulArgs& args);
  void multiply_plainly(const MatmulArgs& args);
  Plan make_plan(const MatmulArgs& args) const;

  Queue queue_;
  DeviceMemory workspace_;
  Owned<cublasHandle_t, cublasDestroy> blas_;
  Owned<cublasLtHandle_t, cublasLtDestroy> lt_;
  std::map<std::array<int64_t, 21>, Plan> plans_;
};

}  // namespace flowtrain::gpu::cuda
