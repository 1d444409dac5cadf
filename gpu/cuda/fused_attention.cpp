#include "gpu/cuda/fused_attention.h"

#include <dlfcn.h>

#include <bit>
#include <filesystem>

namespace flowtrain::gpu::cuda {
namespace {

constexpr int64_t most_sequences = 1 << 15;  // cuDNN puts the batch in a 16-bit axis of its grid.

/// A plan takes up to a second to build, so packed shapes are rounded up to a few sizes.
int64_t bucket(int64_t size, int64_t least) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(size, least)));
}

std::optional<SdpaProblem> problem_of(const AttentionArgs& args, int64_t min_length) {
  // Some of cuDNN's kernels round the rate to sixteenths, and none draws the mask that our other devices draw.
  if (args.dropout) return std::nullopt;
  const int64_t count = args.queries.count();
  const int64_t dim = args.q.cols / args.heads;
  const bool self = args.queries.offsets.data == args.keys.offsets.data;
  if (std::min(args.queries.longest, args.keys.longest) < min_length || count > most_sequences || dim % 8 != 0 ||
      (args.causal && !self) || args.k.stride != args.v.stride) {
    return std::nullopt;
  }

  // Whole tiles keep a corpus of sentences from asking for a dense plan for each length. Before 9.26,
  // cuDNN's dense backward pass also leaves half a tile of keys unmasked, which can give NaN.
  const auto is_dense = [&](const Tensor& tensor, const Sequences& sequences) {
    return tensor.rows == count * sequences.longest && sequences.longest % 128 == 0;
  };
  const bool packed = !is_dense(args.q, args.queries) || !is_dense(args.k, args.keys);
  const int64_t batch = packed ? bucket(count, 4) : count;
  const int64_t queries = packed ? bucket(args.queries.longest, 128) : args.queries.longest;
  const int64_t keys = packed ? bucket(args.keys.longest, 128) : args.keys.longest;
  const auto strides = [&](const Tensor& tensor, int64_t length) {
    return SdpaAxes{length * tensor.stride, dim, tensor.stride, 1};
  };
  return SdpaProblem{.queries = {batch, args.heads, queries, dim},
                     .keys = {batch, args.heads / args.group(), keys, dim},
                     .q_strides = strides(args.q, queries),
                     .k_strides = strides(args.k, keys),
                     .out_strides = strides(args.out, queries),
                     .statistics_strides = {args.heads * queries, packed ? 1 : queries, packed ? args.heads : 1, 1},
                     .packed = packed,
                     .causal = args.causal};
}

}  // namespace

const SdpaLibrary& sdpa_library() {
  Dl_info self{};
  dladdr(reinterpret_cast<const void*>(&sdpa_library), &self);
  const auto path = std::filesystem::path(self.dli_fname).replace_filename("libflowtrain_cudnn.so");
  if (!std::filesystem::exists(path)) throw std::runtime_error("this flowtrain was built without cuDNN");
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  const void* entry = library != nullptr ? dlsym(library, "flowtrain_sdpa_library") : nullptr;
  if (entry == nullptr) throw std::runtime_error(dlerror());
  return *static_cast<const SdpaLibrary*>(entry);
}

FusedAttention::FusedAttention(const Queue& queue, const CudaOptions& options, int capability, int64_t workspace_limit)
    : queue_(queue),
      options_(options),
      workspace_limit_(workspace_limit),
      sdpa_(sdpa_library().open(queue.stream, capability)) {}

bool FusedAttention::forward(const AttentionArgs& args) { return run(args, {}); }

bool FusedAttention::backward(const AttentionBackwardArgs& args) {
  const AttentionArgs& forward = args.forward;
  if (args.d_q.stride != forward.q.stride || args.d_k.stride != forward.k.stride ||
      args.d_v.stride != forward.v.stride || args.d_out.stride != forward.out.stride) {
    throw std::logic_error("a gradient has another stride than its tensor");
  }
  SdpaPointers pointers{};
  pointers[sdpa_d_q] = args.d_q.data;
  pointers[sdpa_d_k] = args.d_k.data;
  pointers[sdpa_d_v] = args.d_v.data;
  pointers[sdpa_d_out] = args.d_out.data;
  return run(forward, pointers);
}

bool FusedAttention::run(const AttentionArgs& args, SdpaPointers pointers) {
  const std::optional<SdpaProblem> problem = problem_of(args, options_.cudnn_min_length);
  if (!problem) return false;
  const Plans& plans = plans_for(*problem);
  if (!plans.forward) return false;
  reserve_workspace(plans.workspace_bytes);

  pointers[sdpa_q] = args.q.data;
  pointers[sdpa_k] = args.k.data;
  pointers[sdpa_v] = args.v.data;
  pointers[sdpa_out] = args.out.data;
  pointers[sdpa_statistics] = args.log_sum_exp.data;
  if (problem->packed) describe_sequences(args, problem->queries[0], pointers);
  (pointers[sdpa_d_q] != nullptr ? plans.backward : plans.forward)->execute(pointers, workspace_.get());
  return true;
}

const FusedAttention::Plans& FusedAttention::plans_for(const SdpaProblem& problem) {
  if (const auto known = plans_.find(problem); known != plans_.end()) return known->second;
  Plans plans;
  try {
    SdpaProblem backward = problem;
    backward.backward = true;
    plans.backward = sdpa_->plan(backward);  // First, as the likelier to be declined.
    plans.forward = sdpa_->plan(problem);
    const int64_t bytes = std::max({plans.forward->workspace_bytes(), plans.backward->workspace_bytes(), alignment});
    if (bytes > workspace_limit_) throw SdpaDeclined("it needs " + std::to_string(bytes >> 20) + " MiB of workspace");
    plans.workspace_bytes = bytes;
  } catch (const SdpaDeclined& declined) {
    plans = {};
    if (!std::exchange(has_declined_, true) && options_.notice) {
      options_.notice(std::string("flowtrain's own attention runs where cuDNN's cannot: ") + declined.what());
    }
  }
  return plans_[problem] = std::move(plans);
}

void FusedAttention::reserve_workspace(int64_t bytes) {
  if (bytes <= workspace_bytes_) return;
  check(cudaStreamSynchronize(queue_.stream), "the GPU's queued work");
  workspace_.reset();
  workspace_bytes_ = 0;
  workspace_ = allocate_device(bytes);
  workspace_bytes_ = bytes;
}

void FusedAttention::describe_sequences(const AttentionArgs& args, int64_t batch, SdpaPointers& pointers) const {
  const int64_t slot_bytes = round_up((batch + 1) * static_cast<int64_t>(sizeof(int64_t)), alignment);
  const auto place = [&](SdpaSlot slot) {
    return pointers.at(slot) = static_cast<std::byte*>(queue_.scratch) + slot * slot_bytes;
  };
  const auto offsets = [&](SdpaSlot slot, int64_t stride) {
    return RaggedArgs::Offsets{static_cast<int64_t*>(place(slot)), stride};
  };

  describe_ragged(queue_,
                  {.sequences = args.queries,
                   .count = batch,
                   .lengths = static_cast<int32_t*>(place(sdpa_query_lengths)),
                   .offsets = {offsets(sdpa_q_offsets, args.q.stride), offsets(sdpa_out_offsets, args.out.stride),
                               offsets(sdpa_statistics_offsets, args.heads)}});
  describe_ragged(queue_, {.sequences = args.keys,
                           .count = batch,
                           .lengths = static_cast<int32_t*>(place(sdpa_key_lengths)),
                           .offsets = {offsets(sdpa_k_offsets, args.k.stride)}});
}

}  // namespace flowtrain::gpu::cuda
