#include "gpu/cpu/cpu_backend.h"

#include <fmt/core.h>
#include <hwy/targets.h>
#include <oneapi/dnnl/dnnl.h>
#include <sys/mman.h>
#include <tbb/version.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include <chrono>
#include "gpu/cpu/kernels.h"
#include "gpu/host_memory.h"
#include "gpu/sinusoids.h"

namespace flowtrain::gpu {
namespace {

std::byte* row_bytes(const Tensor& tensor, int64_t index) {
  return static_cast<std::byte*>(tensor.row_range(index, 1).data);
}

void copy(const Tensor& to, const Tensor& from) {
  for (int64_t r = 0; r < to.rows; ++r) std::memcpy(row_bytes(to, r), row_bytes(from, r), to.cols * size_of(to.type));
}

Tensor dense_like(const Tensor& tensor, const void* host) {
  return {const_cast<void*>(host), tensor.type, tensor.rows, tensor.cols, tensor.cols};
}

const char* instructions() {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  return hwy::TargetName(targets & -targets);
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, DType products) : threads_(threads), products_(products) {}

  std::string description() const override {
    return fmt::format("the CPU ({} thread{}, {}, {})", threads_.count(), threads_.count() == 1 ? "" : "s",
                       instructions(), products_ == DType::bf16 ? "bf16 products" : "fp32");
  }

  DType compute_type() const override { return DType::f32; }

  // Rows a power of two apart fall into a few cache sets, which halves the rate of a transposed product.
  int64_t row_stride(int64_t cols) const override { return cols % 64 == 0 ? cols + 16 : cols; }

  int64_t logit_columns(int64_t vocabulary) const override { return vocabulary; }

  // Each chunk reads the output weights and their gradient again, so even a huge vocabulary gets many rows.
  int64_t logit_rows(int64_t vocabulary) const override { return std::max<int64_t>(256, (4 << 20) / vocabulary); }

  int64_t activation_budget() const override {
    static const int64_t budget = host_memory().total / 4;
    return budget;
  }

  bool uses_host_memory() const override { return true; }

  int64_t held_bytes() const override { return held_bytes_; }
  int64_t free_bytes() const override { return host_memory().available; }
  double product_flops() const override { return flops_; }
  void stamp() override { stamps_.push_back(std::chrono::steady_clock::now()); }
  std::vector<double> take_laps() override {
    std::vector<double> laps;
    for (size_t i = 1; i < stamps_.size(); ++i)
      laps.push_back(std::chrono::duration<double>(stamps_[i] - stamps_[i - 1]).count());
    stamps_.clear();
    return laps;
  }

  Memory allocate(int64_t bytes) override {
    constexpr int64_t huge_page = 2 << 20;
    const int64_t boundary = bytes >= huge_page ? huge_page : alignment;
    const int64_t size = round_up(std::max<int64_t>(bytes, 1), boundary);
    Memory memory(std::aligned_alloc(boundary, size), [this, size](void* data) {
      held_bytes_ -= size;
      std::free(data);
    });
    if (!memory) {
      throw OutOfMemory(fmt::format("the machine has no room for another {} MiB of the model", bytes >> 20));
    }
    if (boundary == huge_page) madvise(memory.get(), size, MADV_HUGEPAGE);  // Only a hint.
    held_bytes_ += size;
    return memory;
  }

  void upload(const Tensor& to, const void* host) override { copy(to, dense_like(to, host)); }

  Download download_later(const Tensor& from) override {
    std::vector<std::byte> bytes(dense_like(from, nullptr).bytes());
    copy(dense_like(from, bytes.data()), from);
    return [saved = std::move(bytes)](void* host) { std::memcpy(host, saved.data(), saved.size()); };
  }

  void zero(const Tensor& tensor) override {
    threads_.for_ranges(tensor.rows, tensor.cols, [&](cpu::Range range) {
      for (int64_t r = range.first; r < range.last; ++r) {
        std::memset(row_bytes(tensor, r), 0, tensor.cols * size_of(tensor.type));
      }
    });
  }

  void convert(const Tensor& to, const Tensor& from) override { copy(to, from); }

  void embed(const EmbedArgs& args) override {
    EmbedArgs with_table = args;
    if (!args.position_table) with_table.position_table = sinusoids_.table(args.longest, args.out.cols);
    cpu::embed(threads_, with_table);
  }

  int64_t packed_size(int64_t depth, int64_t cols) const override { return depth * round_up(cols, packed_columns); }
  void pack(const Tensor& packed, const Tensor& b, bool transposed) override {
    cpu::pack(threads_, packed, b, transposed);
  }
  void matmul(const MatmulArgs& args) override {
    flops_ += args.flops();
    cpu::matmul(threads_, args, products_);
  }
  void bias_activation_backward(const BiasActivationBackwardArgs& args) override {
    cpu::bias_activation_backward(threads_, args);
  }
  void swiglu(const SwigluArgs& args) override { cpu::swiglu(threads_, args); }
  void swiglu_backward(const SwigluBackwardArgs& args) override { cpu::swiglu_backward(threads_, args); }
  void copy_rows(const CopyRowsArgs& args) override { cpu::copy_rows(threads_, args); }
  void embed_backward(const EmbedBackwardArgs& args) override { cpu::embed_backward(threads_, args); }
  void dropout_add(const DropoutAddArgs& args) override { cpu::dropout_add(threads_, args); }
  void add_norm(const AddNormArgs& args) override { cpu::add_norm(threads_, args); }
  void add_norm_backward(const AddNormBackwardArgs& args) override { cpu::add_norm_backward(threads_, args); }
  void rotate(const RotateArgs& args) override { cpu::rotate(threads_, args); }
  void repeat_heads(const HeadGroupArgs& args) override { cpu::repeat_heads(threads_, args); }
  void sum_heads(const HeadGroupArgs& args) override { cpu::sum_heads(threads_, args); }
  void attention(const AttentionArgs& args) override { cpu::attention(threads_, args); }
  void attention_backward(const AttentionBackwardArgs& args) override { cpu::attention_backward(threads_, args); }
  void cached_attention(const CachedAttentionArgs& args) override { cpu::cached_attention(threads_, args); }
  void lstm(const LstmArgs& args) override { cpu::lstm(threads_, args); }
  void lstm_backward(const LstmBackwardArgs& args) override { cpu::lstm_backward(threads_, args); }
  void gru(const GruArgs& args) override { cpu::gru(threads_, args); }
  void gru_backward(const GruBackwardArgs& args) override { cpu::gru_backward(threads_, args); }
  void clip(const ClipArgs& args) override { cpu::clip(threads_, args); }
  void gate(const GateArgs& args) override { cpu::gate(threads_, args); }
  void gate_backward(const GateBackwardArgs& args) override { cpu::gate_backward(threads_, args); }
  void pool(const PoolArgs& args) override { cpu::pool(threads_, args); }
  void pool_backward(const PoolBackwardArgs& args) override { cpu::pool_backward(threads_, args); }
  void sampled_xent(const SampledXentArgs& args) override { cpu::sampled_xent(threads_, args); }
  void xent(const XentArgs& args) override { cpu::xent(threads_, args); }
  void top_tokens(const TopTokensArgs& args) override { cpu::top_tokens(threads_, args); }
  void gradient_norm(const GradientNormArgs& args) override { cpu::gradient_norm(threads_, args); }
  void adam(const AdamArgs& args) override { cpu::adam(threads_, args); }
  void sgd(const UpdateArgs& args) override { cpu::sgd(threads_, args); }
  void adagrad(const AdagradArgs& args) override { cpu::adagrad(threads_, args); }
  void average(const AverageArgs& args) override { cpu::average(threads_, args); }

 private:
  cpu::Threads threads_;
  DType products_;
  Sinusoids sinusoids_;
  int64_t held_bytes_ = 0;
  double flops_ = 0;
  std::vector<std::chrono::steady_clock::time_point> stamps_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(int threads, DType products) {
  return std::make_unique<CpuBackend>(threads, products);
}

std::string cpu_libraries() {
  const dnnl_version_t& dnnl = *dnnl_version();
  return fmt::format("{}, oneDNN {}.{}.{}, oneTBB {}", instructions(), dnnl.major, dnnl.minor, dnnl.patch,
                     TBB_runtime_version());
}

}  // namespace flowtrain::gpu
