// The calls that we make to cuBLAS and cuBLASLt. Everything is column-major, and computed from the descriptors alone.
// The rules cite NVIDIA's cuBLAS manual and cublasLt.h.

#include <cublasLt.h>
#include <cublas_v2.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <vector>

#include "tests/gpu/emulator/bf16.h"
#include "tests/gpu/emulator/device.h"
#include "tests/gpu/emulator/settings.h"

namespace flowtrain::emulator {
namespace {

struct Matrix {
  cudaDataType_t type = CUDA_R_32F;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t leading = 0;
  const void* data = nullptr;

  int64_t element_bytes() const { return type == CUDA_R_16BF ? 2 : 4; }
  bool on_device() const { return lies_in(Space::device, data, ((cols - 1) * leading + rows) * element_bytes()); }
  bool aligned_to(uint32_t bytes) const { return reinterpret_cast<uintptr_t>(data) % bytes == 0; }

  float at(int64_t row, int64_t col) const {
    const int64_t i = col * leading + row;
    return type == CUDA_R_16BF ? from_bf16(static_cast<const uint16_t*>(data)[i]) : static_cast<const float*>(data)[i];
  }
  void set(int64_t row, int64_t col, float value) const {
    void* start = const_cast<void*>(data);
    if (type == CUDA_R_16BF) {
      static_cast<uint16_t*>(start)[col * leading + row] = to_bf16(value);
    } else {
      static_cast<float*>(start)[col * leading + row] = value;
    }
  }
  /// Its rows, or its columns, end to end.
  std::vector<float> lines(bool by_rows) const {
    std::vector<float> values(rows * cols);
    for (int64_t col = 0; col < cols; ++col) {
      for (int64_t row = 0; row < rows; ++row) values[by_rows ? row * cols + col : col * rows + row] = at(row, col);
    }
    return values;
  }
};

struct Operation {
  int32_t transpose_a = CUBLAS_OP_N;
  int32_t transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
  const void* auxiliary = nullptr;
  int64_t auxiliary_leading = 0;

  bool has(uint32_t bits) const { return (epilogue & bits) == bits; }
};

/// d = epilogue(alpha * op(a) · op(b) + beta * c)
struct Product {
  Operation operation;
  Matrix a, b, c, d;
  float alpha = 1;
  float beta = 0;

  int64_t depth() const { return operation.transpose_a == CUBLAS_OP_N ? a.cols : a.rows; }
  Matrix bias() const { return {d.type, d.rows, 1, d.rows, operation.bias}; }
  Matrix auxiliary() const { return {d.type, d.rows, d.cols, operation.auxiliary_leading, operation.auxiliary}; }

  const char* broken_rule() const {
    const bool plain_a = operation.transpose_a == CUBLAS_OP_N;
    const bool plain_b = operation.transpose_b == CUBLAS_OP_N;
    if ((plain_a ? a.rows : a.cols) != d.rows || (plain_b ? b.cols : b.rows) != d.cols ||
        (plain_b ? b.rows : b.cols) != depth() || c.rows != d.rows || c.cols != d.cols) {
      return "op(A) is m x k, op(B) is k x n, and C and D are m x n (cublasLtMatmul)";
    }
    if (std::ranges::any_of(std::array{a, b, c, d}, [](const Matrix& m) { return m.leading < m.rows; })) {
      return "a leading dimension is at least the number of rows (cublasGemmEx, CUBLASLT_MATRIX_LAYOUT_LD)";
    }
    if (a.type != b.type || c.type != d.type || (a.type == CUDA_R_32F && d.type != CUDA_R_32F)) {
      return "A and B share a type, and f32 inputs give an f32 output (cublasGemmEx, table of types)";
    }
    if (a.type == CUDA_R_16BF && number("capability", 90) < 80) return "bf16 needs sm_80 (our own rule)";
    if (operation.has(CUBLASLT_EPILOGUE_BIAS) != (operation.bias != nullptr)) {
      return "a bias pointer goes with a bias epilogue (the library's error strings)";
    }
    if (operation.has(CUBLASLT_EPILOGUE_GELU_AUX) &&
        (operation.auxiliary == nullptr || operation.auxiliary_leading % 8 != 0 ||
         operation.auxiliary_leading < d.rows)) {
      return "GELU's auxiliary matrix has a leading dimension that 8 divides (CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD)";
    }
    return nullptr;
  }

  cublasStatus_t start(cudaStream_t stream, const char* path) {
    if (injected_error(path)) return CUBLAS_STATUS_EXECUTION_FAILED;
    alpha *= injected_factor(path);
    if (planted("leading_dimension")) std::swap(a.leading, b.leading);
    if (const char* rule = broken_rule()) return refuse(CUBLAS_STATUS_INVALID_VALUE, rule);
    const Lock lock;
    if (!a.on_device() || !b.on_device() || !c.on_device() || !d.on_device() ||
        (operation.bias != nullptr && !bias().on_device()) ||
        (operation.auxiliary != nullptr && !auxiliary().on_device())) {
      return refuse(CUBLAS_STATUS_EXECUTION_FAILED, "each matrix lies in device memory (cublasLtMatmul)");
    }
    queue(stream, [product = *this] { product.compute(); });
    return CUBLAS_STATUS_SUCCESS;
  }

  void compute() const {
    const std::vector<float> left = a.lines(operation.transpose_a == CUBLAS_OP_N);
    const std::vector<float> right = b.lines(operation.transpose_b != CUBLAS_OP_N);
    const int64_t k = depth();
    for (int64_t col = 0; col < d.cols; ++col) {
      for (int64_t row = 0; row < d.rows; ++row) {
        float x = alpha * std::inner_product(&left[row * k], &left[row * k] + k, &right[col * k], 0.0F);
        if (beta != 0) x += beta * c.at(row, col);
        if (operation.has(CUBLASLT_EPILOGUE_BIAS)) x += bias().at(row, 0);
        if (operation.has(CUBLASLT_EPILOGUE_GELU_AUX)) auxiliary().set(row, col, x);
        if (operation.has(CUBLASLT_EPILOGUE_RELU)) x = x < 0 ? 0 : x;
        if (operation.has(CUBLASLT_EPILOGUE_GELU))
          x *= 0.5F * (1 + std::tanh(0.7978846F * (x + 0.044715F * x * x * x)));
        d.set(row, col, x);
      }
    }
  }
};

/// It is also the algorithm that the heuristic gives, which so remembers what it was promised.
struct Preference {
  uint64_t workspace = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};
};
static_assert(sizeof(Preference) <= sizeof(cublasLtMatmulAlgo_t));

template <class T>
cublasStatus_t assign(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof(T))
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "sizeInBytes is the attribute's size (cublasLt.h)");
  std::memcpy(static_cast<void*>(&field), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T, class Handle>
cublasStatus_t create(Handle* handle, T value) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(void* handle) {
  delete static_cast<T*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
T& as(void* handle) {
  return *static_cast<T*>(handle);
}

Matrix bound(cublasLtMatrixLayout_t layout, const void* data) {
  Matrix matrix = as<Matrix>(layout);
  matrix.data = data;
  return matrix;
}

cublasStatus_t check_workspace(const void* workspace, size_t bytes) {
  const Lock lock;
  if (reinterpret_cast<uintptr_t>(workspace) % 256 == 0 && lies_in(Space::device, workspace, bytes))
    return CUBLAS_STATUS_SUCCESS;
  return refuse(CUBLAS_STATUS_INVALID_VALUE, "a workspace is device memory, aligned to 256 bytes (cublasSetWorkspace)");
}

}  // namespace
}  // namespace flowtrain::emulator

using namespace flowtrain::emulator;

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): NVIDIA's names.
struct cublasContext {
  cudaStream_t stream = nullptr;
};

cublasStatus_t cublasCreate(cublasHandle_t* handle) { return create(handle, cublasContext{}); }
cublasStatus_t cublasDestroy(cublasHandle_t handle) { return destroy<cublasContext>(handle); }
cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetWorkspace(cublasHandle_t /*handle*/, void* workspace, size_t bytes) {
  return check_workspace(workspace, bytes);
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transpose_a, cublasOperation_t transpose_b, int m,
                            int n, int k, const void* alpha, const void* a, cudaDataType a_type, int a_leading,
                            const void* b, cudaDataType b_type, int b_leading, const void* beta, void* c,
                            cudaDataType c_type, int c_leading, cublasComputeType_t compute,
                            cublasGemmAlgo_t /*algorithm*/) {
  if (compute != CUBLAS_COMPUTE_32F) die("that compute type is not emulated");
  const bool plain_a = transpose_a == CUBLAS_OP_N;
  const bool plain_b = transpose_b == CUBLAS_OP_N;
  const Matrix out{c_type, m, n, c_leading, c};
  return Product{{transpose_a, transpose_b},
                 {a_type, plain_a ? m : k, plain_a ? k : m, a_leading, a},
                 {b_type, plain_b ? k : n, plain_b ? n : k, b_leading, b},
                 out,
                 out,
                 *static_cast<const float*>(alpha),
                 *static_cast<const float*>(beta)}
      .start(handle->stream, "plain");
}

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }
const char* cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE ? "an unsupported value or parameter" : "the function failed";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, 0); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<int>(handle); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy<Matrix>(layout); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy<Operation>(operation); }
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) { return create(made, Preference{}); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t made) { return destroy<Preference>(made); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t leading) {
  return create(layout, Matrix{type, static_cast<int64_t>(rows), static_cast<int64_t>(cols), leading});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  if (compute != CUBLAS_COMPUTE_32F || scale != CUDA_R_32F) die("those types are not emulated");
  return create(operation, Operation{});
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t attribute, const void* value,
                                              size_t bytes) {
  auto& operation = as<Operation>(description);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return assign(operation.transpose_a, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return assign(operation.transpose_b, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(operation.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(operation.bias, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER: return assign(operation.auxiliary, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD: return assign(operation.auxiliary_leading, value, bytes);
    default: die("that attribute is not emulated");
  }
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
  auto& preference = as<Preference>(handle);
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return assign(preference.workspace, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return assign(preference.reductions, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return assign(preference.alignments[0], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return assign(preference.alignments[1], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return assign(preference.alignments[2], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return assign(preference.alignments[3], value, bytes);
    default: die("that attribute is not emulated");
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t* results, int* count) {
  const Product product{as<Operation>(operation), as<Matrix>(a), as<Matrix>(b), as<Matrix>(c), as<Matrix>(d)};
  if (const char* rule = product.broken_rule()) return refuse(CUBLAS_STATUS_INVALID_VALUE, rule);
  // The real library has no algorithm for some shapes. These stand for them.
  *count = product.d.rows % 8 == 5 ? 0 : 1;
  results[0] = {};
  std::memcpy(&results[0].algo, preference, sizeof(Preference));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  Product product{as<Operation>(operation),
                  bound(a_layout, a),
                  bound(b_layout, b),
                  bound(c_layout, c),
                  bound(d_layout, d),
                  *static_cast<const float*>(alpha),
                  *static_cast<const float*>(beta)};
  Preference promised;
  std::memcpy(static_cast<void*>(&promised), algorithm, sizeof(Preference));
  if (!product.a.aligned_to(promised.alignments[0]) || !product.b.aligned_to(promised.alignments[1]) ||
      !product.c.aligned_to(promised.alignments[2]) || !product.d.aligned_to(promised.alignments[3]) ||
      workspace_bytes < promised.workspace) {
    return refuse(CUBLAS_STATUS_NOT_SUPPORTED,
                  "an algorithm needs the alignment and workspace of its preference (cublasLt.h)");
  }
  const cublasStatus_t status = check_workspace(workspace, workspace_bytes);
  return status == CUBLAS_STATUS_SUCCESS ? product.start(stream, "cublaslt") : status;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
