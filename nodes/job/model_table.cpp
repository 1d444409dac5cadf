#include <fmt/core.h>

#include "nodes/job/tables.h"

namespace flowtrain {
namespace {

gpu::Init read_init(Section& model) {
  const Setting* value = model.take("init");
  if (value == nullptr || (value->type == Setting::Type::text && value->text == "xavier")) {
    model.note("init", "\"xavier\"");
    return {};
  }
  if (value->type != Setting::Type::table || value->items.size() != 1) {
    model.fail("init", R"(it must be "xavier", { normal = DEVIATION } or { uniform = BOUND }.)");
  }
  const Setting& scale = value->items[0];
  const bool normal = model.choice_of("init", scale.key, {{"normal", "uniform"}}) == 0;
  const gpu::Init init{normal ? gpu::Init::Kind::normal : gpu::Init::Kind::uniform,
                       model.real_of("init", scale, positive)};
  model.note("init", fmt::format("{{ {} = {} }}", scale.key, init.scale));
  return init;
}

}  // namespace

void read_model(Section& top, Job& job) {
  if (!top.has("model")) return;
  Section model = top.table("model", {{"kind", "layers", "decoder_layers", "dim", "heads", "ffn", "activation", "norm",
                                       "positions", "dropout", "attention_dropout", "tie_embeddings", "init"},
                                      {"embedding_dim", "projection_dim", "kv_heads", "norm_kind", "from"}});
  if (!model.has("kind")) model.fail("kind", R"(this key is missing. Choose "transformer" or "transformer-lm".)");

  using Config = gpu::ModelConfig;
  constexpr int64_t most_layers = 1024;
  constexpr int64_t most_width = 1 << 20;
  Config& config = job.model.emplace();
  config.kind =
      static_cast<Config::Kind>(model.choice("kind", "", {{"transformer", "transformer-lm"}, {"lstm", "gru", "elmo"}}));
  config.layers = model.integer("layers", 6, 1, most_layers);
  if (config.has_source()) config.decoder_layers = model.integer("decoder_layers", config.layers, 1, most_layers);
  config.dim = model.integer("dim", 512, 2, most_width);
  config.heads = model.integer("heads", 8);
  if (config.dim % config.heads != 0) {
    model.fail(model.has("heads") ? "heads" : "dim",
               fmt::format("model.dim ({}) must be a multiple of model.heads ({}).", config.dim, config.heads));
  }
  config.ffn = model.integer("ffn", 4 * config.dim, 1, 4 * most_width);
  const bool relu = model.choice("activation", "relu", {{"relu", "gelu"}, {"swiglu"}}) == 0;
  config.activation = relu ? gpu::Activation::relu : gpu::Activation::gelu;
  config.norm = static_cast<Config::Norm>(model.choice("norm", "pre", {{"pre", "post"}}));
  config.positions =
      static_cast<Config::Positions>(model.choice("positions", "sinusoidal", {{"sinusoidal", "learned"}, {"rotary"}}));
  if (config.positions == Config::Positions::sinusoidal && config.dim % 2 != 0) {
    model.fail("dim", "sinusoidal positions need an even number.");
  }
  config.dropout = static_cast<float>(model.real("dropout", 0.1, below_one));
  config.attention_dropout = static_cast<float>(model.real("attention_dropout", 0, below_one));
  config.tie_embeddings = model.flag("tie_embeddings", true);
  config.init = read_init(model);
  model.refuse_unread("to a language model");
}

}  // namespace flowtrain
