#include "gpu/cuda/products.h"

#include <bit>

namespace flowtrain::gpu::cuda {
namespace {

constexpr size_t workspace_bytes = 32 << 20;  // What NVIDIA advises for sm_90, the most of any chip.
constexpr size_t most_plans = 1 << 14;        // Packed batches bring a new row count at nearly every step.

void check_blas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string(call) + " failed: " + cublasLtGetStatusString(status));
}

cudaDataType_t data_type(const Tensor& tensor) { return tensor.type == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F; }
cublasOperation_t operation(bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

/// What the address and the stride are both multiples of, up to 256 bytes.
uint32_t alignment_of(const Tensor& tensor) {
  const uint64_t bits = reinterpret_cast<uintptr_t>(tensor.data) | tensor.stride * size_of(tensor.type) | alignment;
  return 1U << std::countr_zero(bits);
}

cublasLtEpilogue_t epilogue_of(const MatmulArgs& args) {
  switch (args.activation) {
    case Activation::relu: return args.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case Activation::gelu:
      if (args.preactivation) return args.bias ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_AUX;
      return args.bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    default: return args.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

template <class T>
void set(cublasLtMatmulDesc_t description, cublasLtMatmulDescAttributes_t attribute, const T& value) {
  check_blas(cublasLtMatmulDescSetAttribute(description, attribute, static_cast<const void*>(&value), sizeof(T)),
             "cublasLtMatmulDescSetAttribute");
}

template <class T>
void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute, const T& value) {
  check_blas(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(T)),
             "cublasLtMatmulPreferenceSetAttribute");
}

void set_pointers(cublasLtMatmulDesc_t description, const MatmulArgs& args) {
  if (args.bias) set(description, CUBLASLT_MATMUL_DESC_BIAS_POINTER, args.bias.data);
  if (args.preactivation) {
    set(description, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, args.preactivation.data);
    set(description, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, args.preactivation.stride);
  }
}

}  // namespace

Products::Products(const Queue& queue, bool use_lt) : queue_(queue), workspace_(allocate_device(workspace_bytes)) {
  cublasHandle_t blas = nullptr;
  check_blas(cublasCreate(&blas), "cublasCreate");
  blas_.reset(blas);
  check_blas(cublasSetStream(blas, queue.stream), "cublasSetStream");
  // After the stream, because setting that resets the workspace.
  check_blas(cublasSetWorkspace(blas, workspace_.get(), workspace_bytes), "cublasSetWorkspace");
  check_blas(cublasSetMathMode(blas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "cublasSetMathMode");
  if (!use_lt) return;
  cublasLtHandle_t lt = nullptr;
  check_blas(cublasLtCreate(&lt), "cublasLtCreate");
  lt_.reset(lt);
}

void Products::matmul(const MatmulArgs& args) {
  if (!lt_ || !multiply_fused(args)) multiply_plainly(args);
}

void Products::multiply_plainly(const MatmulArgs& args) {
  const Tensor& out = args.preactivation ? args.preactivation : args.out.tensor;
  if (args.bias) repeat_row(queue_, out, args.bias);
  const float one = 1;
  const float keep = args.out.add || args.bias ? 1 : 0;
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  check_blas(
      cublasGemmEx(blas_.get(), operation(args.transpose_b), operation(args.transpose_a), narrow(out.cols),
                   narrow(out.rows), narrow(args.transpose_a ? args.a.rows : args.a.cols), &one, args.b.data,
                   data_type(args.b), narrow(args.b.stride), args.a.data, data_type(args.a), narrow(args.a.stride),
                   &keep, out.data, data_type(out), narrow(out.stride), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
      "cublasGemmEx");
  if (args.activation != Activation::none) activate(queue_, {out, args.activation, args.out.tensor});
}

bool Products::multiply_fused(const MatmulArgs& args) {
  if (args.preactivation.stride % 8 != 0) return false;                   // The epilogue refuses it.
  if (args.bias && args.bias.type != args.out.tensor.type) return false;  // It reads the bias in the output's type.

  const Tensor& out = args.out.tensor;
  decltype(plans_)::key_type key{epilogue_of(args),       args.transpose_a,          args.transpose_b,
                                 alignment_of(args.bias), args.preactivation.stride, alignment_of(args.preactivation)};
  auto* next = &key[6];
  for (const Tensor* t : {&args.a, &args.b, &out}) {
    for (const int64_t value : {t->rows, t->cols, t->stride, size_of(t->type), int64_t{alignment_of(*t)}})
      *next++ = value;
  }
  auto known = plans_.find(key);
  if (known == plans_.end()) {
    if (plans_.size() == most_plans) plans_.clear();
    known = plans_.emplace(key, make_plan(args)).first;
  }
  const Plan& plan = known->second;
  if (!plan.found) return false;

  set_pointers(plan.operation.get(), args);
  const float one = 1;
  const float keep = args.out.add ? 1 : 0;
  check_blas(cublasLtMatmul(lt_.get(), plan.operation.get(), &one, args.b.data, plan.first.get(), args.a.data,
                            plan.second.get(), &keep, out.data, plan.out.get(), out.data, plan.out.get(),
                            &plan.algorithm, workspace_.get(), workspace_bytes, queue_.stream),
             "cublasLtMatmul");
  return true;
}

Products::Plan Products::make_plan(const MatmulArgs& args) const {
  const auto layout = [](const Tensor& tensor) {
    cublasLtMatrixLayout_t made = nullptr;
    check_blas(cublasLtMatrixLayoutCreate(&made, data_type(tensor), tensor.cols, tensor.rows, tensor.stride),
               "cublasLtMatrixLayoutCreate");
    return Layout(made);
  };
  const Tensor& out = args.out.tensor;
  Plan plan{.first = layout(args.b), .second = layout(args.a), .out = layout(out)};

  cublasLtMatmulDesc_t description = nullptr;
  check_blas(cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F), "cublasLtMatmulDescCreate");
  plan.operation.reset(description);
  set(description, CUBLASLT_MATMUL_DESC_TRANSA, operation(args.transpose_b));
  set(description, CUBLASLT_MATMUL_DESC_TRANSB, operation(args.transpose_a));
  set(description, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(args));
  set_pointers(description, args);

  cublasLtMatmulPreference_t preference = nullptr;
  check_blas(cublasLtMatmulPreferenceCreate(&preference), "cublasLtMatmulPreferenceCreate");
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
  set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{workspace_bytes});
  // The other ways to split a sum round its parts to the output's type.
  set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(args.b));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(args.a));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(out));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(out));

  cublasLtMatmulHeuristicResult_t best{};
  int count = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(lt_.get(), description, plan.first.get(), plan.second.get(), plan.out.get(),
                                     plan.out.get(), preference, 1, &best, &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return plan;
  check_blas(status, "cublasLtMatmulAlgoGetHeuristic");
  plan.algorithm = best.algo;
  plan.found = count > 0 && best.state == CUBLAS_STATUS_SUCCESS;
  return plan;
}

}  // namespace flowtrain::gpu::cuda
