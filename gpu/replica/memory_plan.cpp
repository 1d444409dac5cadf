#include "gpu/replica/memory_plan.h"

#include "gpu/device_sizes.h"
#include "gpu/host_memory.h"

namespace flowtrain::gpu {
namespace {

/// Gives out addresses with no memory behind them, and runs no kernel.
class CountingBackend final : public Backend {
 public:
  explicit CountingBackend(const PlannedDevice& device) : device_(device) {}

  std::string description() const override { return "a plan"; }
  DType compute_type() const override { return device_.type; }
  int64_t row_stride(int64_t cols) const override {
    return device_.gpu ? GpuSizes::row_stride(cols) : CpuSizes::row_stride(cols);
  }
  int64_t logit_columns(int64_t vocabulary) const override {
    return device_.gpu ? GpuSizes::logit_columns(vocabulary) : vocabulary;
  }
  int64_t logit_rows(int64_t vocabulary) const override {
    return device_.gpu ? GpuSizes::logit_rows(vocabulary, device_.memory, device_.type)
                       : CpuSizes::logit_rows(vocabulary);
  }
  int64_t activation_budget() const override { return INT64_MAX / 2; }
  int64_t held_bytes() const override { return held_; }
  int64_t free_bytes() const override { return 0; }
  double product_flops() const override { return 0; }
  void stamp() override {}
  std::vector<double> take_laps() override { return {}; }

  Memory allocate(int64_t bytes) override {
    held_ += bytes;
    const uintptr_t address = std::exchange(next_, next_ + round_up(bytes + 1, alignment));
    return {std::bit_cast<void*>(address), [this, bytes](void* /*data*/) { held_ -= bytes; }};
  }
  void upload(const Tensor& /*to*/, const void* /*host*/) override {}
  Download download_later(const Tensor& /*from*/) override {
    return [](void* /*host*/) {};
  }
  void zero(const Tensor& /*tensor*/) override {}
  void convert(const Tensor& /*to*/, const Tensor& /*from*/) override {}
  void matmul(const MatmulArgs& /*args*/) override {}
  void embed(const EmbedArgs& /*args*/) override {}
  void attention(const AttentionArgs& /*args*/) override {}
  void attention_backward(const AttentionBackwardArgs& /*args*/) override {}
#define FLOWTRAIN_SKIP(name, Args, ...) \
  void name(const Args& /*args*/) override {}
  FLOWTRAIN_KERNELS(FLOWTRAIN_SKIP)
#undef FLOWTRAIN_SKIP

 private:
  PlannedDevice device_;
  int64_t held_ = 0;
  uintptr_t next_ = alignment;
};

}  // namespace

bool saves_from_a_copy(int64_t snapshot_bytes, bool gpu, bool sharded) {
  // On a CPU, one step of a larger model takes longer than writing it does.
  constexpr int64_t most_on_cpu = 256 << 20;
  return !sharded && snapshot_bytes <= (gpu ? host_memory().total / 2 : most_on_cpu);
}

MemoryPlan plan_memory(Replica::Options options, const PlannedDevice& device, int64_t tokens, int64_t length,
                       bool recompute) {
  constexpr int64_t program_bytes = 64 << 20;
  constexpr int64_t context_bytes = 512 << 20;
  options.draws = Replica::Options::Draws::none;
  Replica replica(std::make_unique<CountingBackend>(device), options);
  MemoryPlan plan{.weights = replica.backend().held_bytes()};
  replica.try_micro_tokens(tokens, length, recompute);
  plan.activations = replica.activation_bytes();
  if (!device.gpu) {
    const int64_t snapshot = options.trains ? replica.snapshot_values() * size_of(DType::f32) : 0;
    plan.snapshot = saves_from_a_copy(snapshot, false, options.shard.count > 1) ? snapshot : 0;
    plan.reserve = program_bytes;
    plan.fits =
        plan.total() <= device.memory && plan.activations <= CpuSizes::activation_budget(device.memory, plan.weights);
    return plan;
  }
  const bool widens = options.model.lora.rank > 0 && size_of(options.frozen_type) < size_of(device.type);
  plan.reserve = context_bytes + GpuSizes::reserve(device.memory) + (widens ? GpuSizes::widening_bytes : 0) +
                 (device.cudnn ? GpuSizes::cudnn_share(device.memory) : 0);
  plan.fits = plan.total() <= device.memory;
  return plan;
}

}  // namespace flowtrain::gpu
