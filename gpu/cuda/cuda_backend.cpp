#include "gpu/cuda/cuda_backend.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <optional>

#include "gpu/cuda/fused_attention.h"
#include "gpu/cuda/products.h"
#include "gpu/cuda/transfers.h"
#include "gpu/sinusoids.h"

namespace flowtrain::gpu::cuda {
namespace {

/// Shows an op on Nsight's timeline.
struct NvtxRange {
  explicit NvtxRange(const char* name) { nvtxRangePushA(name); }
  ~NvtxRange() { nvtxRangePop(); }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
};

Stream first_stream(int device) {
  check(cudaSetDevice(device), "cudaSetDevice");
  return make_stream();
}

int multiprocessors(int device) {
  int count = 0;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device), "cudaDeviceGetAttribute");
  return count;
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const CudaOptions& options, GpuInfo gpu)
      : options_(options),
        gpu_(std::move(gpu)),
        stream_(first_stream(options.device)),
        scratch_(allocate_device(Queue::scratch_bytes)),
        queue_{stream_.get(), multiprocessors(options.device), scratch_.get()},
        uploader_(queue_.stream, options.fast.upload_stream),
        downloader_(queue_.stream),
        products_(queue_, options.fast.cublaslt) {
    if (options.fast.cudnn && options.type == DType::bf16)
      fused_.emplace(queue_, options, gpu_.capability, cudnn_share());
  }

  ~CudaBackend() override { drain(); }

  std::string description() const override {
    return name() + " (" + gpu_.name + ", " + (options_.type == DType::bf16 ? "bf16" : "fp32") +
           (options_.fast.cublaslt ? ", cuBLASLt" : "") + (fused_ ? ", cuDNN" : "") +
           (options_.fast.upload_stream ? ", two streams)" : ", one stream)");
  }

  Placement placement() const { return {options_.device, queue_.stream}; }

  DType compute_type() const override { return options_.type; }
  int64_t row_stride(int64_t cols) const override { return GpuSizes::row_stride(cols); }
  int64_t logit_columns(int64_t vocabulary) const override { return GpuSizes::logit_columns(vocabulary); }
  int64_t logit_rows(int64_t vocabulary) const override {
    return GpuSizes::logit_rows(vocabulary, gpu_.memory, options_.type);
  }

  int64_t held_bytes() const override { return held_bytes_; }
  int64_t free_bytes() const override {
    size_t free = 0;
    size_t total = 0;
    check(cudaSetDevice(options_.device), "cudaSetDevice");
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return static_cast<int64_t>(free);
  }
  double product_flops() const override { return flops_; }

  void stamp() override {
    run("stamp", {}, [&] {
      if (stamped_ == stamps_.size()) stamps_.push_back(make_event(cudaEventDefault));
      check(cudaEventRecord(stamps_[stamped_++].get(), queue_.stream), "cudaEventRecord");
    });
  }
  std::vector<double> take_laps() override {
    std::vector<double> laps;
    run("take_laps", {}, [&] {
      check(cudaEventSynchronize(stamps_.at(stamped_ - 1).get()), "cudaEventSynchronize");
      for (size_t i = 1; i < stamped_; ++i) {
        float milliseconds = 0;
        check(cudaEventElapsedTime(&milliseconds, stamps_[i - 1].get(), stamps_[i].get()), "cudaEventElapsedTime");
        laps.push_back(milliseconds / 1e3);
      }
    });
    stamped_ = 0;
    return laps;
  }

  int64_t activation_budget() const override {
    const int64_t reserve = GpuSizes::reserve(gpu_.memory) + (fused_ ? cudnn_share() : 0);
    return std::max<int64_t>(free_bytes() - reserve, 0);
  }

  Memory allocate(int64_t bytes) override {
    DeviceMemory memory;
    run("allocate", {}, [&] { memory = allocate_device(std::max<int64_t>(bytes, 1)); });
    held_bytes_ += bytes;
    return {memory.release(), [this, bytes](void* data) {
              held_bytes_ -= bytes;
              drain();
              cudaFree(data);
            }};
  }

  void upload(const Tensor& to, const void* host) override {
    run("upload", {&to}, [&] { uploader_.upload(to, host); });
  }
  Download download_later(const Tensor& from) override {
    Download download;
    run("download", {&from}, [&] { download = downloader_.download_later(from); });
    return [device = options_.device, download = std::move(download)](void* host) {
      check(cudaSetDevice(device), "cudaSetDevice");
      download(host);
    };
  }
  void zero(const Tensor& tensor) override {
    run("zero", {&tensor}, [&] { cuda::zero(queue_.stream, tensor); });
  }
  void convert(const Tensor& to, const Tensor& from) override {
    run("convert", {&to}, [&] { cuda::convert(queue_, to, from); });
  }

  void matmul(const MatmulArgs& args) override {
    flops_ += args.flops();
    run("matmul", {&args.a, &args.b, &args.out.tensor}, [&] {
      const bool narrow = size_of(args.b.type) < size_of(args.a.type);
      return narrow ? widen_and_multiply(args) : products_.matmul(args);
    });
  }

  void embed(const EmbedArgs& args) override {
    run("embed", {&args.ids, &args.table}, [&] {
      EmbedArgs with_table = args;
      if (!args.position_table) with_table.position_table = sinusoids(args.longest, args.out.cols, args.sinusoids);
      cuda::embed(queue_, with_table);
    });
  }

  void attention(const AttentionArgs& args) override {
    run("attention", {&args.q, &args.k}, [&] {
      if (!fused_ || !fused_->forward(args)) cuda::attention(queue_, args);
    });
  }
  void attention_backward(const AttentionBackwardArgs& args) override {
    run("attention_backward", {&args.d_q, &args.d_k}, [&] {
      if (!fused_ || !fused_->backward(args)) cuda::attention_backward(queue_, args);
    });
  }

#define FLOWTRAIN_FORWARD(name, Args, ...)                        \
  void name(const Args& args) override {                          \
    run(#name, {__VA_ARGS__}, [&] { cuda::name(queue_, args); }); \
  }
  FLOWTRAIN_KERNELS(FLOWTRAIN_FORWARD)
#undef FLOWTRAIN_FORWARD

 private:
  std::string name() const { return "cuda:" + std::to_string(options_.device); }
  int64_t cudnn_share() const { return GpuSizes::cudnn_share(gpu_.memory); }

  /// Widens `b` for some columns of the output at a time. The cuts depend on the shapes alone, and so does the
  /// rounding.
  void widen_and_multiply(const MatmulArgs& args) {
    const int64_t cols = args.out.tensor.cols;
    const int64_t column_bytes = GpuSizes::row_stride(args.depth()) * size_of(args.a.type);
    const int64_t most = std::max(padded_rows, options_.widening_bytes / column_bytes / padded_rows * padded_rows);
    const int64_t each = round_up(even_piece(cols, most), padded_rows);
    if (each * column_bytes > widened_bytes_) {
      widened_.reset();
      widened_bytes_ = 0;
      widened_ = allocate(each * column_bytes);
      widened_bytes_ = each * column_bytes;
    }
    for (int64_t first = 0; first < cols; first += each) {
      MatmulArgs part = args.columns(first, std::min(each, cols - first));
      const Tensor wide{widened_.get(), args.a.type, part.b.rows, part.b.cols, GpuSizes::row_stride(part.b.cols)};
      cuda::rescale(queue_, {.from = part.b, .scales = std::exchange(part.b_scales, {}), .to = wide});
      part.b = wide;
      products_.matmul(part);
    }
  }

  /// Every call goes through here, from whichever thread, so that an error names its op and shapes.
  template <class Queued>
  void run(const char* op, std::initializer_list<const Tensor*> tensors, const Queued& queued) {
    const NvtxRange range(op);
    try {
      check(cudaSetDevice(options_.device), "cudaSetDevice");
      queued();
    } catch (const OutOfMemory&) {
      throw;
    } catch (const std::exception& error) {
      std::string place = name() + ": " + op;
      for (const Tensor* tensor : tensors) {
        place += " [" + std::to_string(tensor->rows) + ", " + std::to_string(tensor->cols) + "]";
      }
      throw std::runtime_error(place + ": " + error.what());
    }
  }

  /// Before memory is freed. An error that it meets stays with the context, and the next op reports it.
  void drain() const {
    cudaSetDevice(options_.device);
    cudaStreamSynchronize(queue_.stream);
  }

  Tensor sinusoids(int64_t length, int64_t dim, SinusoidKind kind) {
    if (sinusoids_.rows < length || sinusoids_.cols != dim || kind != sinusoid_kind_) {
      const Tensor table = host_sinusoids_.table(round_up(length, 1024), dim, kind);
      sinusoid_kind_ = kind;
      sinusoid_memory_ = allocate(table.bytes());
      sinusoids_ = {sinusoid_memory_.get(), DType::f32, table.rows, dim, dim};
      uploader_.upload(sinusoids_, table.data);
    }
    return sinusoids_;
  }

  int64_t held_bytes_ = 0;
  double flops_ = 0;
  CudaOptions options_;
  GpuInfo gpu_;
  Stream stream_;
  DeviceMemory scratch_;
  Queue queue_;
  Uploader uploader_;
  Downloader downloader_;
  Products products_;
  std::optional<FusedAttention> fused_;
  Sinusoids host_sinusoids_;
  Memory sinusoid_memory_;
  Tensor sinusoids_;
  SinusoidKind sinusoid_kind_ = SinusoidKind::interleaved;
  Memory widened_;
  int64_t widened_bytes_ = 0;
  std::vector<Event> stamps_;
  size_t stamped_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(const CudaOptions& options, const GpuInfo& gpu) {
  return std::make_unique<CudaBackend>(options, gpu);
}

Placement place_of(Backend& backend) { return dynamic_cast<CudaBackend&>(backend).placement(); }

}  // namespace flowtrain::gpu::cuda
