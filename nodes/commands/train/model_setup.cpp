#include "nodes/commands/train/model_setup.h"

#include <fmt/core.h>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/formats/saved_model.h"
#include "nodes/replicas/devices.h"

namespace flowtrain {
namespace {

/// Enough for one pass to take a whole batch. `batch.tokens` does not count the source, which may well be longer.
int64_t tokens_of_one_pass(const gpu::ModelConfig& model, const BatchOptions& batch) {
  return std::min(batch.tokens * (model.has_source() ? 2 : 1), batch.sequences * batch.length);
}

gpu::JobShapes shapes_of(const gpu::ModelConfig& model, const BatchOptions& batch) {
  return {.vocabulary = model.vocabulary,
          .dim = model.recurrent() ? model.hidden_dim() : model.dim,
          .heads = model.heads,
          .ffn = model.recurrent() ? 4 * model.dim : model.ffn,
          .activation = model.activation,
          .length = batch.length,
          .tokens = tokens_of_one_pass(model, batch),
          .has_source = model.has_source(),
          .attention_dropout = model.attention_dropout > 0,
          .kv_heads = model.kv_heads,
          .bias = model.bias,
          .kind = model.kind};
}

int64_t negatives_of(const gpu::ModelConfig& model) {
  if (model.negatives < 0) return std::clamp<int64_t>(model.vocabulary / 4, 1, 4096);
  if (model.negatives <= model.vocabulary) return model.negatives;
  throw std::runtime_error(fmt::format(
      "model.negatives is {}, but the vocabulary has only {}.\n  Lower it, or remove it to take a quarter of them.",
      grouped(model.negatives), counted(model.vocabulary, "word")));
}

/// ELMo's own files have no softmax, which then stays as it is.
void load_weights(Replicas& replicas, std::vector<gpu::HostTensor> weights, bool has_softmax) {
  for (gpu::HostTensor& own : has_softmax ? std::vector<gpu::HostTensor>{} : replicas.first().snapshot().weights) {
    if (own.name.starts_with("output.")) weights.push_back(std::move(own));
  }
  replicas.load_weights(std::move(weights));
}

std::string describe(const Vocabularies& vocabularies) {
  const std::string target = grouped(vocabularies.target().size());
  if (vocabularies.shared()) return "a vocabulary of " + target;
  return fmt::format("a source vocabulary of {} and a target vocabulary of {}", grouped(vocabularies.source().size()),
                     target);
}

gpu::Replica::Options options_of(const Job& job, const Vocabularies& vocabularies) {
  gpu::Replica::Options options{*job.model, job.optimizer, job.label_smoothing, job.seed, job.normalize_by_sequences};
  options.model.vocabulary = vocabularies.target().size();
  if (!vocabularies.shared()) options.model.source_vocabulary = vocabularies.source().size();
  if (options.model.length == 0) options.model.length = job.batch.length;
  options.model.negatives = negatives_of(options.model);
  return options;
}

}  // namespace

void check_model(const Job& job, const Vocabularies& vocabularies, bool resumes) {
  options_of(job, vocabularies);
  if (job.origin && !resumes) load_saved_model(job.origin->folder);
}

Replicas make_replicas(const Job& job, const Vocabularies& vocabularies, RunState& state) {
  const gpu::Replica::Options options = options_of(job, vocabularies);
  // Before the model is built, so that a shape that its weights do not bear out takes no memory.
  SavedModel origin;
  if (job.origin && state.progress.steps == 0) origin = load_saved_model(job.origin->folder);
  BatchOptions largest = job.batch;
  largest.tokens = job.most_batch_tokens();
  const int64_t one_pass = tokens_of_one_pass(options.model, largest);
  Replicas replicas(job.devices, shapes_of(options.model, largest), options, state.device_choices);
  log::info(fmt::format("model: {}, with {}", replicas.description(), describe(vocabularies)));
  if (!origin.weights.empty()) {
    load_weights(replicas, std::move(origin.weights), origin.has_softmax);
    log::info("starting from the weights in " + job.origin->folder.string() +
              (origin.has_softmax ? "" : ", with a new softmax"));
  }

  if (const int64_t before = std::exchange(state.devices, replicas.devices());
      before != state.devices && state.progress.steps > 0) {
    log::info(fmt::format("the run moves from {} to {}: its batches stay the same, and its rounding does not",
                          counted(before, "device"), state.devices));
    state.micro_tokens = 0;
  }
  // A share may be a sequence more than an even one.
  const int64_t whole = std::min(one_pass, one_pass / state.devices + job.batch.length);
  const int64_t given = job.micro_tokens != 0 ? job.micro_tokens : state.micro_tokens;
  const int64_t wanted = given != 0 ? std::min(given, whole) : whole;
  state.micro_tokens = replicas.fit_micro_tokens(wanted, job.batch.length);
  if (state.micro_tokens < wanted && job.micro_tokens != 0) {
    throw std::runtime_error(
        fmt::format("batch.micro_tokens is {}, but the device has room for only {}.\n  Lower it, "
                    "or remove it to take what fits.",
                    job.micro_tokens, state.micro_tokens));
  }
  if (state.micro_tokens < wanted) {
    log::info(fmt::format("a step takes passes of up to {}, to fit the device", counted(state.micro_tokens, "token")));
  }
  if (state.micro_tokens < wanted && given != 0) {
    log::warning(
        "the device has less room than at the checkpoint, so the run will round differently from an unbroken one");
  }
  return replicas;
}

Replicas make_replicas_to_use(DeviceOptions devices, const BatchOptions& batch, SavedModel& saved) {
  // Starting more GPUs would take longer than most uses do.
  const bool several = devices.devices.empty() && devices_of(devices).size() > 1;
  if (several) devices.devices = {devices_of(devices).front()};
  require_devices(devices);
  std::vector<std::string> choices;
  Replicas replicas(devices, shapes_of(saved.config, batch), {.model = saved.config, .trains = false}, choices);
  load_weights(replicas, std::move(saved.weights), saved.has_softmax);
  return replicas;
}

}  // namespace flowtrain
