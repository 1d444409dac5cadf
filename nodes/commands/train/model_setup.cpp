#include "nodes/commands/train/model_setup.h"

#include <fmt/core.h>
#include <tbb/global_control.h>

#include "nodes/commands/train/job_shapes.h"
#include "nodes/commands/train/origin_weights.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/formats/marian/import.h"
#include "nodes/formats/saved_model.h"
#include "nodes/replicas/devices.h"
#include "nodes/vocabulary/prefix_check.h"

namespace flowtrain {
namespace {

int64_t negatives_of(const gpu::ModelConfig& model) {
  if (model.negatives < 0) return std::clamp<int64_t>(model.vocabulary / 4, 1, 4096);
  if (model.negatives <= model.vocabulary) return model.negatives;
  throw std::runtime_error(fmt::format(
      "model.negatives is {}, but the vocabulary has only {}.\n  Lower it, or remove it to take a quarter of them.",
      grouped(model.negatives), counted(model.vocabulary, "word")));
}

gpu::DType frozen_type_of(const gpu::ModelConfig& model, gpu::DType stored) {
  return std::array{stored, gpu::DType::f32, gpu::DType::bf16, gpu::DType::i8}.at(static_cast<size_t>(model.weights));
}

/// Adapters that `saved` lacks stay as they are, and so does the softmax that ELMo's own files lack.
void load_weights(Replicas& replicas, const SavedModel& saved, int threads, bool may_lack_adapters) {
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
  replicas.load_weights(saved.weights, [&](const gpu::Parameter& parameter) {
    return (may_lack_adapters && parameter.role == gpu::Parameter::Role::adapter) ||
           (!saved.has_softmax && parameter.name.starts_with("output."));
  });
}

/// The size that a vocabulary has, or will have once it is loaded or learned.
int64_t expected_size(const VocabularyOptions& options) {
  if (options.origin != VocabularyOptions::Origin::hugging_face && !options.file.empty())
    return load_vocabulary(options)->size();
  if (options.size > 0)
    return options.size + (options.origin == VocabularyOptions::Origin::none ? 0 : std::ssize(options.symbols));
  throw UsageError(fmt::format("{0}.size: a plan reads no data, and so needs the vocabulary's size.\n  Set {0}.size.",
                               options.key()));
}

std::string describe(const Vocabularies& vocabularies) {
  const std::string target = grouped(vocabularies.target().size());
  if (vocabularies.shared()) return "a vocabulary of " + target;
  return fmt::format("a source vocabulary of {} and a target vocabulary of {}", grouped(vocabularies.source().size()),
                     target);
}

gpu::Replica::Options options_of(const Job& job, const Vocabularies& vocabularies) {
  gpu::Replica::Options options{*job.model, job.optimizer, job.label_smoothing, job.seed, job.normalize_by_sequences};
  options.guided_alignment = job.guided_alignment;
  const bool known = vocabularies.complete();
  options.model.vocabulary = known ? vocabularies.target().size() : expected_size(job.vocabularies.back());
  if (job.vocabularies.size() > 1)
    options.model.source_vocabulary = known ? vocabularies.source().size() : expected_size(job.vocabularies.front());
  options.frozen_type = frozen_type_of(options.model, job.origin ? job.origin->stored_type : gpu::DType::f32);
  if (options.model.length == 0) options.model.length = job.batch.length;
  options.model.negatives = negatives_of(options.model);
  return options;
}

/// Whether the devices divide the optimizer's state. All ranks agree, and do so if any of them must.
bool chooses_to_shard(const Job& job, const gpu::Replica::Options& options, int64_t devices, const RunState& state) {
  if (devices == 1 || job.devices.shard.has_value()) return devices > 1 && job.devices.shard == true;
  // On the same devices, a run goes on as it was if it can, so that its rounding stays the same.
  Job as_before = job;
  as_before.devices.shard = state.sharded;
  const gpu::PlannedDevice device = device_to_plan_for(job);
  const bool stays = state.progress.steps > 0 && state.devices == devices &&
                     plan_model_memory(as_before, options, device, devices).plan.fits;
  double ranks = (stays ? state.sharded : plan_model_memory(job, options, device, devices).sharded) ? 1 : 0;
  job.devices.machines->sum(std::span(&ranks, 1));
  return ranks > 0;
}

/// Throws, before any of that memory is taken, if the weights and their state alone pass what a device has.
void refuse_too_large(const Job& job, const gpu::Replica::Options& options, int64_t devices) {
  const gpu::PlannedDevice device = device_to_plan_for(job);
  const gpu::MemoryPlan least = gpu::plan_memory(options, device, 1, 1, false);
  if (least.weights + least.snapshot > device.memory)
    throw std::runtime_error("the model needs " + plan_model_memory(job, options, device, devices).describe());
}

/// Sizes the replicas' passes, and notes the size in `state`.
void size_passes(const Job& job, const gpu::Replica::Options& options, Replicas& replicas, RunState& state) {
  const int64_t whole = tokens_of_one_share(job, state.devices);
  const int64_t given = job.micro_tokens != 0 ? job.micro_tokens : state.micro_tokens;
  const int64_t wanted = given != 0 ? std::min(given, whole) : whole;
  const std::optional<PassSize> pass = fit_passes(job, wanted, given != 0, [&](const PassSize& size) {
    return replicas.try_passes(size.tokens, job.batch.length, size.recompute);
  });
  if (!pass) {
    const ModelMemory memory = plan_model_memory(job, options, device_to_plan_for(job), state.devices);
    throw std::runtime_error(fmt::format(
        "the device has no room for one sequence of {}.\n  {}", counted(job.batch.length, "token"),
        memory.remedies.empty() ? "Lower batch.length, or make the model smaller."
                                : fmt::format("Set {}, or make the model smaller.", listed(memory.remedies))));
  }
  state.micro_tokens = pass->tokens;
  if (pass->tokens < wanted && job.micro_tokens != 0) {
    throw std::runtime_error(fmt::format(
        "batch.micro_tokens is {}, but the device has room for only {}.\n  Lower it, or remove it to take what fits.",
        job.micro_tokens, pass->tokens));
  }
  if (pass->tokens < wanted)
    log::info(fmt::format("a step takes passes of up to {}, to fit the device", counted(pass->tokens, "token")));
  if (pass->recompute && !job.recompute) log::info("activations are recomputed, to fit the device");
  if (pass->tokens < wanted && given != 0)
    log::warning(
        "the device has less room than at the checkpoint, so the run will round differently from an unbroken one");
}

void check_job_prefixes(const Job& job, const Vocabularies& vocabularies) {
  for (const std::vector<Dataset>* datasets : {&job.data, &job.held_out}) {
    for (const Dataset& dataset : *datasets) {
      if (vocabularies.complete() && !dataset.split_off) check_prefixes(vocabularies, dataset.prefixes, dataset.key());
    }
  }
}

/// Checks the vocabularies that a job gives to a Marian model that has none beside it.
void check_given_vocabularies(const Job& job, const Vocabularies& vocabularies, const SavedModel& origin) {
  if (origin.vocabulary_options.empty() && origin.config.has_source() && vocabularies.complete())
    marian::check_fit(origin, job.vocabularies, vocabularies);
}

/// Gives the replicas the origin's weights, and notes in `state` what the run takes over with them.
void start_from(const Job& job, SavedModel& origin, int64_t vocabulary, Replicas& replicas, RunState& state) {
  const bool first = state.progress.steps == 0;
  if (!job.vocabularies.back().symbols.empty()) grow_embeddings(origin.weights, vocabulary);
  load_weights(replicas, origin, job.devices.threads, !first || origin.config.lora.rank == 0);
  if (job.model.value().lora.rank > 0 && state.spec) {
    ModelSpec spec = *state.spec;
    spec.base = base_of(job, origin);
    state.spec = std::make_shared<const ModelSpec>(std::move(spec));
  }
  if (!first) return;
  state.knows_chats = origin.knows_chats;
  log::info("starting from the weights in " + origin.folder.string() +
            (origin.has_softmax ? "" : ", with a new softmax"));
}

}  // namespace

void check_model(const Job& job, const Vocabularies& vocabularies, bool resumes) {
  options_of(job, vocabularies);
  check_job_prefixes(job, vocabularies);
  if (!job.origin || resumes) return;
  const SavedModel origin = load_weights_of(job.origin->folder);
  check_given_vocabularies(job, vocabularies, origin);
  hash_of(origin.weights);
}

ModelMemory plan_memory_of(const Job& job, const Vocabularies& vocabularies, const gpu::PlannedDevice& device,
                           int64_t devices) {
  return plan_model_memory(job, options_of(job, vocabularies), device, devices);
}

Replicas make_replicas(const Job& job, const Vocabularies& vocabularies, RunState& state) {
  using Draws = gpu::Replica::Options::Draws;
  gpu::Replica::Options options = options_of(job, vocabularies);
  // Before the model is built, so that a shape that its weights do not bear out takes no memory.
  std::optional<SavedModel> origin = open_origin(job, state);
  check_job_prefixes(job, vocabularies);
  if (origin) check_given_vocabularies(job, vocabularies, *origin);
  if (origin) options.frozen_type = frozen_type_of(options.model, origin->stored_type());
  if (origin && origin->has_softmax) options.draws = Draws::adapters;
  const int64_t devices = device_range_of(job.devices).total;
  const bool sharded = chooses_to_shard(job, options, devices, state);
  if (sharded) options.shard.count = devices;
  refuse_too_large(job, options, devices);
  // A checkpoint gives every weight that trains, and the base of adapters gives the others.
  if (state.progress.steps > 0) options.draws = Draws::none;

  BatchOptions largest = job.batch;
  largest.tokens = job.most_batch_tokens();
  const bool searches = !job.held_out.empty() && (job.scoring.decodes || job.scoring.samples > 0);
  Replicas replicas(job.devices, shapes_of(options, largest, searches), options, state.device_choices);
  log::info(fmt::format("model: {}, with {}", replicas.description(), describe(vocabularies)));
  if (sharded)
    log::info(fmt::format("the master weights and the optimizer's state are sharded over {} devices", devices));
  if (std::exchange(state.sharded, sharded) != sharded && state.progress.steps > 0 && state.devices == devices) {
    log::info("resources.shard has changed: the run's batches stay the same, and its rounding does not");
    state.micro_tokens = 0;
  }
  if (const int64_t before = std::exchange(state.devices, replicas.devices());
      before != state.devices && state.progress.steps > 0) {
    log::info(fmt::format("the run moves from {} to {}: its batches stay the same, and its rounding does not",
                          counted(before, "device"), state.devices));
    state.micro_tokens = 0;
  }
  size_passes(job, options, replicas, state);
  if (origin) start_from(job, *origin, options.model.vocabulary, replicas, state);
  return replicas;
}

Replicas make_replicas_to_use(DeviceOptions devices, const BatchOptions& batch, SavedModel& saved,
                              const MappedWeights& mapped) {
  // Starting more GPUs would take longer than most uses do.
  const bool several = devices.devices.empty() && devices_of(devices).size() > 1;
  if (several) devices.devices = {devices_of(devices).front()};
  if (devices.precision == gpu::DType::i8 && saved.config.recurrent())
    throw UsageError("precision int8: it is for Transformers, and this model is recurrent.\n  Leave it out.");
  require_devices(devices);
  std::vector<std::string> choices;
  const gpu::Replica::Options options{.model = saved.config,
                                      .trains = false,
                                      .frozen_type = frozen_type_of(saved.config, saved.stored_type()),
                                      .borrowed = mapped.matrices()};
  Replicas replicas(devices, shapes_of(options, batch), options, choices);
  load_weights(replicas, saved, devices.threads, false);
  saved.weights.clear();
  return replicas;
}

}  // namespace flowtrain
