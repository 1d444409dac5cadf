// Stands in for the cuDNN plugin. The real frontend validates each graph; the numbers then come from the problem's
// sizes and strides, and from the lengths and offsets in device memory.

#include <algorithm>
#include <fstream>
#include <vector>

#include "gpu/cuda/cudnn/graph.h"
#include "tests/gpu/emulator/bf16.h"
#include "tests/gpu/emulator/device.h"
#include "tests/gpu/emulator/settings.h"

namespace flowtrain::emulator {
namespace {

using namespace gpu::cuda;

void trace(const char* event, const SdpaProblem& problem) {
  if (setting("trace").empty()) return;
  std::ofstream(setting("trace"), std::ios::app)
      << event << (problem.packed ? " packed" : " dense") << (problem.causal ? " causal" : " full")
      << (problem.backward ? " backward\n" : " forward\n");
}

/// One head of one sequence.
class Head {
 public:
  Head(const SdpaProblem& problem, const SdpaPointers& pointers, int64_t sequence, int64_t head)
      : problem_(problem),
        pointers_(pointers),
        sequence_(sequence),
        head_(head),
        dim_(problem.queries[3]),
        queries_(length(sdpa_query_lengths, problem.queries[2])),
        keys_(length(sdpa_key_lengths, problem.keys[2])),
        scale_(1 / std::sqrt(static_cast<float>(dim_))) {}

  void forward(float factor) const {
    for (int64_t query = 0; query < queries_; ++query) {
      std::vector<float> scores(visible(query));
      for (int64_t key = 0; key < visible(query); ++key) scores[key] = scale_ * dot(sdpa_q, query, sdpa_k, key);
      const float top = std::ranges::max(scores);
      float partition = 0;
      for (const float score : scores) partition += std::exp(score - top);
      statistic(query) = top + std::log(partition);
      std::vector<float> out(dim_);
      for (int64_t key = 0; key < visible(query); ++key) {
        add(out.data(), factor * std::exp(scores[key] - statistic(query)), sdpa_v, key);
      }
      store(sdpa_out, query, out.data());
    }
  }

  /// `d_k` and `d_v` carry the sums over the heads that share their keys.
  void backward(std::vector<float>& d_k, std::vector<float>& d_v) const {
    if (head_ % group() == 0) d_k = d_v = std::vector<float>(keys_ * dim_);
    for (int64_t query = 0; query < queries_; ++query) {
      const float delta = dot(sdpa_d_out, query, sdpa_out, query);
      std::vector<float> d_q(dim_);
      for (int64_t key = 0; key < visible(query); ++key) {
        const float weight = std::exp(scale_ * dot(sdpa_q, query, sdpa_k, key) - statistic(query));
        const float d_score = scale_ * weight * (dot(sdpa_d_out, query, sdpa_v, key) - delta);
        add(d_q.data(), d_score, sdpa_k, key);
        add(&d_k[key * dim_], d_score, sdpa_q, query);
        add(&d_v[key * dim_], weight, sdpa_d_out, query);
      }
      store(sdpa_d_q, query, d_q.data());
    }
    for (int64_t key = 0; key < keys_; ++key) {
      store(sdpa_d_k, key, &d_k[key * dim_]);
      store(sdpa_d_v, key, &d_v[key * dim_]);
    }
  }

 private:
  int64_t group() const { return problem_.queries[1] / problem_.keys[1]; }

  int64_t length(SdpaSlot lengths, int64_t most) const {
    const int64_t length = problem_.packed ? static_cast<const int32_t*>(pointers_.at(lengths))[sequence_] : most;
    if (length < 0 || length > most)
      die("a sequence is at most as long as its tensor's third axis (cuDNN, padding mask)");
    return length;
  }

  int64_t visible(int64_t query) const { return problem_.causal ? std::min(query + 1, keys_) : keys_; }

  /// A ragged offset takes the place of the batch's stride, and counts elements.
  int64_t element(const SdpaAxes& strides, SdpaSlot offsets, int64_t position) const {
    const int64_t start =
        problem_.packed ? static_cast<const int64_t*>(pointers_.at(offsets))[sequence_] : sequence_ * strides[0];
    return start + (offsets == sdpa_k_offsets ? head_ / group() : head_) * strides[1] + position * strides[2];
  }

  float& statistic(int64_t query) const {
    return static_cast<float*>(
        pointers_[sdpa_statistics])[element(problem_.statistics_strides, sdpa_statistics_offsets, query)];
  }

  uint16_t* row(SdpaSlot slot, int64_t position) const {
    auto* start = static_cast<uint16_t*>(pointers_.at(slot));
    if (slot == sdpa_q || slot == sdpa_d_q) return start + element(problem_.q_strides, sdpa_q_offsets, position);
    if (slot == sdpa_out || slot == sdpa_d_out)
      return start + element(problem_.out_strides, sdpa_out_offsets, position);
    return start + element(problem_.k_strides, sdpa_k_offsets, position);
  }

  float dot(SdpaSlot first, int64_t first_position, SdpaSlot second, int64_t second_position) const {
    const uint16_t* a = row(first, first_position);
    const uint16_t* b = row(second, second_position);
    float sum = 0;
    for (int64_t i = 0; i < dim_; ++i) sum += from_bf16(a[i]) * from_bf16(b[i]);
    return sum;
  }

  void add(float* to, float weight, SdpaSlot slot, int64_t position) const {
    const uint16_t* from = row(slot, position);
    for (int64_t i = 0; i < dim_; ++i) to[i] += weight * from_bf16(from[i]);
  }

  void store(SdpaSlot slot, int64_t position, const float* from) const {
    std::transform(from, from + dim_, row(slot, position), to_bf16);
  }

  const SdpaProblem& problem_;
  const SdpaPointers& pointers_;
  int64_t sequence_, head_, dim_, queries_, keys_;
  float scale_;
};

class Plan final : public SdpaPlan {
 public:
  Plan(const SdpaProblem& problem, cudaStream_t stream) : problem_(problem), stream_(stream) {}

  /// The deterministic backward pass keeps the gradient of each score.
  int64_t workspace_bytes() const override {
    return problem_.backward ? 2 * problem_.queries[0] * problem_.queries[1] * problem_.queries[2] * problem_.keys[2]
                             : 0;
  }

  void execute(const SdpaPointers& pointers, void* workspace) override {
    if (injected_error("cudnn")) throw std::runtime_error("cuDNN's execute failed");
    const Lock lock;
    for (const void* pointer : pointers) {
      if (pointer != nullptr &&
          (reinterpret_cast<uintptr_t>(pointer) % 16 != 0 || !lies_in(Space::device, pointer, 1))) {
        die("a tensor is in device memory, aligned to 16 bytes (cuDNN frontend, Tensor_attributes' alignment)");
      }
    }
    if (!lies_in(Space::device, workspace, workspace_bytes())) die("the workspace is smaller than the plan asked for");
    trace("ran", problem_);
    queue(stream_, [problem = problem_, pointers, factor = injected_factor("cudnn")] {
      std::vector<float> d_k;
      std::vector<float> d_v;
      for (int64_t sequence = 0; sequence < problem.queries[0]; ++sequence) {
        for (int64_t number = 0; number < problem.queries[1]; ++number) {
          const Head head(problem, pointers, sequence, number);
          problem.backward ? head.backward(d_k, d_v) : head.forward(factor);
        }
      }
    });
  }

 private:
  SdpaProblem problem_;
  cudaStream_t stream_;
};

class EmulatedSdpa final : public Sdpa {
 public:
  EmulatedSdpa(cudaStream_t stream, int capability) : stream_(stream), capability_(capability) {}

  std::unique_ptr<SdpaPlan> plan(const SdpaProblem& problem) override {
    const SdpaGraph validated(problem, capability_);
    trace("validated", problem);
    return std::make_unique<Plan>(problem, stream_);
  }

 private:
  cudaStream_t stream_;
  int capability_;
};

std::string version() { return "emulated"; }
std::unique_ptr<Sdpa> open(cudaStream_t stream, int capability) {
  return std::make_unique<EmulatedSdpa>(stream, capability);
}

}  // namespace
}  // namespace flowtrain::emulator

const flowtrain::gpu::cuda::SdpaLibrary flowtrain_sdpa_library{flowtrain::emulator::version, flowtrain::emulator::open};
