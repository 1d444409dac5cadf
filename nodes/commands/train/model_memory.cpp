#include "nodes/commands/train/model_memory.h"

#include <fmt/format.h>

#include <algorithm>

#include "gpu/devices/open.h"
#include "gpu/host_memory.h"
#include "graph/drawing.h"
#include "nodes/commands/train/job_shapes.h"
#include "nodes/common/text/wording.h"
#include "nodes/replicas/devices.h"

namespace flowtrain {
namespace {

ModelMemory plan_passes(const Job& job, gpu::Replica::Options options, const gpu::PlannedDevice& device,
                        int64_t devices, bool sharded) {
  ModelMemory memory{device, devices, sharded};
  options.shard = {0, sharded ? devices : 1};
  const int64_t whole = tokens_of_one_share(job, devices);
  fit_passes(job, job.micro_tokens != 0 ? std::min(job.micro_tokens, whole) : whole, job.micro_tokens != 0,
             [&](const PassSize& pass) {
               memory.pass = pass;
               memory.plan = gpu::plan_memory(options, device, pass.tokens, job.batch.length, pass.recompute);
               return memory.plan.fits;
             });
  return memory;
}

/// Left to choose, it shards where the model would not fit otherwise, or only by recomputing, which costs more.
ModelMemory plan_as_set(const Job& job, const gpu::Replica::Options& options, const gpu::PlannedDevice& device,
                        int64_t devices) {
  ModelMemory memory = plan_passes(job, options, device, devices, devices > 1 && job.devices.shard == true);
  if (devices == 1 || job.devices.shard.has_value()) return memory;
  if (memory.plan.fits && (!memory.pass.recompute || job.recompute.has_value())) return memory;
  ModelMemory sharded = plan_passes(job, options, device, devices, true);
  return memory.plan.fits && sharded.pass.recompute ? memory : sharded;
}

/// Changes one setting after another, from the least loss to the greatest, until the model fits.
void find_remedies(Job job, gpu::Replica::Options options, ModelMemory& memory) {
  std::vector<std::string> remedies;
  const auto helps = [&](const std::string& setting) {
    remedies.push_back(setting);
    const ModelMemory changed = plan_as_set(job, options, memory.device, memory.devices);
    if (changed.plan.fits) memory.remedies = remedies;
    memory.remedied_bytes = changed.plan.total();
    return changed.plan.fits;
  };
  if (std::exchange(job.devices.shard, std::nullopt) == false && memory.devices > 1 &&
      helps(R"(resources.shard = "auto")"))
    return;
  if (std::exchange(job.recompute, std::nullopt) == false && helps("train.recompute = true")) return;
  gpu::ModelConfig& model = options.model;
  using Kind = gpu::OptimizerConfig::Kind;
  const bool has_moments = options.optimizer.kind == Kind::adam || options.optimizer.kind == Kind::adamw;
  if (model.lora.rank == 0 && has_moments && !std::exchange(options.optimizer.narrow_state, true) &&
      helps(R"(optimizer.state = "bf16")"))
    return;
  if (model.lora.rank == 0 && !job.from.empty() && !model.recurrent()) {
    std::erase(remedies, R"(optimizer.state = "bf16")");
    options.optimizer = job.optimizer;
    model.lora = {16, 32, 0, {gpu::LoraConfig::parts.begin(), gpu::LoraConfig::parts.end()}};
    if (helps("model.lora.rank = 16")) return;
  }
  for (const auto& [type, name] : {std::pair(gpu::DType::bf16, "bf16"), {gpu::DType::i8, "int8"}}) {
    if (model.lora.rank == 0 || gpu::size_of(options.frozen_type) <= gpu::size_of(type)) continue;
    options.frozen_type = type;
    std::erase(remedies, R"(model.weights = "bf16")");
    if (helps(fmt::format(R"(model.weights = "{}")", name))) return;
  }
  for (constexpr int64_t least_length = 64; job.batch.length / 2 >= least_length; remedies.pop_back()) {
    job.batch.length /= 2;
    if (helps(fmt::format("batch.length = {}", job.batch.length))) return;
  }
}

}  // namespace

int64_t tokens_of_one_pass(const gpu::ModelConfig& model, const BatchOptions& batch) {
  return std::min(batch.tokens * (model.has_source() ? 2 : 1), batch.sequences * batch.length);
}

int64_t tokens_of_one_share(const Job& job, int64_t devices) {
  BatchOptions largest = job.batch;
  largest.tokens = job.most_batch_tokens();
  const int64_t one_pass = tokens_of_one_pass(job.model.value(), largest);
  // A share may be a sequence more than an even one.
  return std::min(one_pass, one_pass / devices + job.batch.length);
}

std::optional<PassSize> fit_passes(const Job& job, int64_t wanted, bool keeps_size,
                                   const std::function<bool(const PassSize&)>& fits) {
  if (keeps_size && !job.recompute) {
    for (const bool recompute : {false, true}) {
      if (fits({wanted, recompute})) return PassSize{wanted, recompute};
    }
  }
  for (const bool recompute : {false, true}) {
    for (int64_t tokens = wanted; job.recompute.value_or(recompute) == recompute;
         tokens = std::max(job.batch.length, (tokens + 1) / 2)) {
      if (fits({tokens, recompute})) return PassSize{tokens, recompute};
      if (tokens <= job.batch.length) break;
    }
  }
  return std::nullopt;
}

std::string ModelMemory::describe() const {
  using graph::format_bytes;
  std::string text = fmt::format(
      "{} on {}, which has {}: {} of weights and their {}state, {} of activations for passes of {}{}, and {} besides",
      format_bytes(plan.total()),
      devices == 1 ? (device.gpu ? "the GPU" : "the CPU") : "each of " + counted(devices, "device"),
      format_bytes(device.memory), format_bytes(plan.weights), sharded ? "sharded " : "",
      format_bytes(plan.activations), counted(pass.tokens, "token"), pass.recompute ? " with recomputation" : "",
      format_bytes(plan.snapshot + plan.reserve));
  if (plan.fits) return text;
  if (remedies.empty()) return text + ".\n  That does not fit. Choose a smaller model, or a device with more memory.";
  return fmt::format("{}.\n  That does not fit. With {}, it would take {}.", text, listed(remedies),
                     format_bytes(remedied_bytes));
}

gpu::PlannedDevice device_to_plan_for(const Job& job) {
  const std::vector<gpu::Device> devices = devices_of(job.devices);
  if (const std::optional<int> index = devices.front().gpu) {
    const gpu::GpuInfo info = gpu::usable_gpu(*index);
    return {true, job.devices.precision.value_or(gpu::best_type(info)), info.memory, info.capability};
  }
  const gpu::Machines& machines = *job.devices.machines;
  int64_t sharers = 0;
  for (int rank = 0; rank < machines.count(); ++rank)
    sharers += machines.host(rank) == machines.host(machines.rank()) ? 1 : 0;
  return {false, job.devices.precision.value_or(gpu::DType::f32),
          gpu::host_memory().total / sharers / std::ssize(devices)};
}

ModelMemory plan_model_memory(const Job& job, const gpu::Replica::Options& options, gpu::PlannedDevice device,
                              int64_t devices) {
  device.cudnn = device.gpu && device.type == gpu::DType::bf16 && !job.devices.plain_kernels &&
                 gpu::may_use_cudnn(shapes_of(options, job.batch), device.capability);
  ModelMemory memory = plan_as_set(job, options, device, devices);
  if (!memory.plan.fits) find_remedies(job, options, memory);
  return memory;
}

}  // namespace flowtrain
