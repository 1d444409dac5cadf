#include "nodes/commands/train/job_shapes.h"

#include "nodes/commands/train/model_memory.h"

namespace flowtrain {
namespace {

std::vector<std::string> features_of(const gpu::Replica::Options& options, bool searches) {
  using Config = gpu::ModelConfig;
  using Kind = gpu::OptimizerConfig::Kind;
  const Config& model = options.model;
  const auto trains_by = [&](Kind kind) { return options.trains && options.optimizer.kind == kind; };
  const bool freezes = model.lora.rank > 0 || !options.trains;
  const std::initializer_list<std::pair<const char*, bool>> all{
      {"search", searches},
      {"sampling_and_shortlists", !options.trains},
      {"rotate", model.positions == Config::Positions::rotary},
      {"rms", model.norm_kind == Config::NormKind::rms || model.qk_norm},
      {"norm_heads", model.qk_norm},
      {"kv_heads", model.kv_heads != 0 && model.kv_heads != model.heads},
      {"swiglu", model.activation == gpu::Activation::swiglu},
      {"swish", model.activation == gpu::Activation::swish},
      {"ssru", model.has_ssru()},
      {"align", model.has_source() && (options.guided_alignment > 0 || !options.trains)},
      {"lstm", model.traits().has_cell},
      {"gru", model.kind == Config::Kind::gru},
      {"lora", model.lora.rank > 0},
      {"narrow_weights", freezes && options.frozen_type != gpu::DType::f32},
      {"adam", trains_by(Kind::adam)},
      {"adamw", trains_by(Kind::adamw)},
      {"sgd", trains_by(Kind::sgd)},
      {"adagrad", trains_by(Kind::adagrad)},
      {"muon", trains_by(Kind::muon)},
      {"narrow_state", options.optimizer.narrow_state},
      {"ema", options.optimizer.ema > 0},
      {"shard", options.shard.count > 1}};
  std::vector<std::string> used;
  for (const auto& [name, is_used] : all) {
    if (is_used) used.emplace_back(name);
  }
  return used;
}

}  // namespace

gpu::JobShapes shapes_of(const gpu::Replica::Options& options, const BatchOptions& batch, bool searches) {
  const gpu::ModelConfig& model = options.model;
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
          .kind = model.kind,
          .head_dim = model.head_size,
          .output_bias = model.output_bias,
          .equal_lengths = batch.joins_records() && !batch.mask_documents,
          .features = features_of(options, searches)};
}

}  // namespace flowtrain
