#include "gpu/cpu/cpu_backend.h"

#include <fmt/core.h>
#include <hwy/targets.h>
#include <oneapi/dnnl/dnnl.h>
#include <sys/mman.h>
#include <tbb/version.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include <chrono>
#include "gpu/cpu/kernels.h"
#include "gpu/device_sizes.h"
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

/// Maps whole pages, from the start of a huge page on. Returns null if there is no room.
void* map_pages(int64_t bytes) {
  constexpr int64_t huge_page = 2 << 20;
  void* whole = mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (whole == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<int64_t>(whole);
  const int64_t before = round_up(address, huge_page) - address;
  std::byte* start = static_cast<std::byte*>(whole) + before;
  if (before > 0) munmap(whole, before);
  munmap(start + bytes, huge_page - before);
  madvise(start, bytes, MADV_HUGEPAGE);  // This is only a hint.
  return start;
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
                       instructions(),
                       products_ == DType::f32  ? "fp32"
                       : products_ == DType::i8 ? "int8 products"
                                                : "bf16 products");
  }

  DType compute_type() const override { return DType::f32; }

  int64_t row_stride(int64_t cols) const override { return CpuSizes::row_stride(cols); }

  int64_t logit_columns(int64_t vocabulary) const override { return vocabulary; }

  int64_t logit_rows(int64_t vocabulary) const override { return CpuSizes::logit_rows(vocabulary); }

  int64_t activation_budget() const override {
    static const int64_t memory = host_memory().total;
    return CpuSizes::activation_budget(memory, held_bytes_);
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
    // A large block has pages of its own, so that freeing it always gives them back.
    const bool mapped = bytes >= 128 << 10;
    const int64_t size = round_up(std::max<int64_t>(bytes, 1), mapped ? sysconf(_SC_PAGESIZE) : alignment);
    Memory memory(mapped ? map_pages(size) : std::aligned_alloc(alignment, size), [this, size, mapped](void* data) {
      held_bytes_ -= size;
      if (mapped) {
        munmap(data, size);
      } else {
        std::free(data);
      }
    });
    if (!memory) {
      throw OutOfMemory(fmt::format("the machine has no room for another {} MiB of the model", bytes >> 20));
    }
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
    // A model's buffers are single rows, and the first write to their pages is much of the time to start.
    if (tensor.rows == 1) {
      threads_.for_ranges(tensor.cols, 1, [&](cpu::Range range) {
        const int64_t each = size_of(tensor.type);
        std::memset(row_bytes(tensor, 0) + range.first * each, 0, (range.last - range.first) * each);
      });
      return;
    }
    threads_.for_ranges(tensor.rows, tensor.cols, [&](cpu::Range range) {
      for (int64_t r = range.first; r < range.last; ++r) {
        std::memset(row_bytes(tensor, r), 0, tensor.cols * size_of(tensor.type));
      }
    });
  }

  void convert(const Tensor& to, const Tensor& from) override { copy(to, from); }

  void embed(const EmbedArgs& args) override {
    EmbedArgs with_table = args;
    if (!args.position_table) with_table.position_table = sinusoids_.table(args.longest, args.out.cols, args.sinusoids);
    cpu::embed(threads_, with_table);
  }

  std::optional<DType> packed_type() const override {
    return products_ == DType::bf16 ? std::nullopt : std::optional(products_);
  }
  int64_t packed_size(int64_t depth, int64_t cols, DType type) const override {
    return packed_depth(depth, type) * round_up(cols, packed_columns);
  }
  void pack(const MatmulArgs& product) override { cpu::pack(threads_, product); }
  void matmul(const MatmulArgs& args) override {
    flops_ += args.flops();
    cpu::matmul(threads_, args, products_);
  }
  void attention(const AttentionArgs& args) override { cpu::attention(threads_, args); }
  void attention_backward(const AttentionBackwardArgs& args) override { cpu::attention_backward(threads_, args); }

#define FLOWTRAIN_FORWARD(name, Args, ...) \
  void name(const Args& args) override { cpu::name(threads_, args); }
  FLOWTRAIN_KERNELS(FLOWTRAIN_FORWARD)
#undef FLOWTRAIN_FORWARD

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
