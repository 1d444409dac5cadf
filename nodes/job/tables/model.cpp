#include <fmt/core.h>

#include <array>

#include "nodes/common/text/wording.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

using Config = gpu::ModelConfig;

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

/// Takes back the note of the key just read if it has its default. The first checkpoints' fingerprints lack such keys.
template <class T>
T noted_unless(Job& job, T fallback, T value) {
  if (value == fallback) job.resolved.pop_back();
  return value;
}

gpu::RotaryScaling read_rotary_scaling(Section& model) {
  gpu::RotaryScaling scaling;
  const Setting* value = model.take("rotary_scaling");
  if (value == nullptr) return scaling;
  if (value->type != Setting::Type::table || value->find("factor") == nullptr) {
    model.fail("rotary_scaling",
               "it must be a table with a factor, such as\n"
               "  { factor = 8, low_freq_factor = 1, high_freq_factor = 4, original_length = 8192 }.");
  }
  const std::array reals{&scaling.factor, &scaling.low_freq_factor, &scaling.high_freq_factor};
  for (const Setting& item : value->items) {
    const size_t index = model.choice_of("rotary_scaling", item.key,
                                         {{"factor", "low_freq_factor", "high_freq_factor", "original_length"}});
    if (index < reals.size()) {
      *reals[index] = model.real_of("rotary_scaling", item, positive);
    } else {
      scaling.original_length = model.integer_of("rotary_scaling", item, 1, 1 << 30);
    }
  }
  if (scaling.high_freq_factor <= scaling.low_freq_factor) {
    model.fail("rotary_scaling", fmt::format("high_freq_factor ({}) must be above low_freq_factor ({}).",
                                             scaling.high_freq_factor, scaling.low_freq_factor));
  }
  if (scaling.factor == 1) return {};
  model.note("rotary_scaling",
             fmt::format("{{ factor = {}, low_freq_factor = {}, high_freq_factor = {}, original_length = {} }}",
                         scaling.factor, scaling.low_freq_factor, scaling.high_freq_factor, scaling.original_length));
  return scaling;
}

void read_heads(Section& model, Job& job, Config& config) {
  config.heads = model.integer("heads", 8);
  if (model.has("head_dim")) {
    const int64_t size = model.integer("head_dim", 0, 1, most_width / config.heads);
    config.head_size = noted_unless<int64_t>(job, 0, size * config.heads == config.dim ? 0 : size);
  } else if (config.dim % config.heads != 0) {
    model.fail(model.has("heads") ? "heads" : "dim",
               fmt::format("model.dim ({}) must be a multiple of model.heads ({}).", config.dim, config.heads));
  }
  const int64_t kv_heads = noted_unless(job, config.heads, model.integer("kv_heads", config.heads));
  if (config.heads % kv_heads != 0) {
    model.fail("kv_heads",
               fmt::format("model.heads ({}) must be a multiple of model.kv_heads ({}).", config.heads, kv_heads));
  }
  config.kv_heads = kv_heads == config.heads ? 0 : kv_heads;
}

void read_norms(Section& model, Job& job, Config& config) {
  config.norm = static_cast<Config::Norm>(model.choice("norm", "pre", {{"pre", "post"}}));
  const auto kind = static_cast<Config::NormKind>(model.choice("norm_kind", "layer", {{"layer", "rms"}}));
  config.norm_kind = noted_unless(job, Config::NormKind::layer, kind);
  const auto epsilon = static_cast<float>(model.real("norm_epsilon", config.norm_epsilon, {1e-30, 1}));
  config.norm_epsilon = noted_unless(job, config.norm_epsilon, epsilon);
}

void read_sinusoids(Section& model, Job& job, Config& config) {
  const size_t kind =
      model.choice("sinusoids", "interleaved", {{gpu::sinusoid_names.begin(), gpu::sinusoid_names.end()}});
  config.sinusoids = noted_unless(job, gpu::SinusoidKind::interleaved, static_cast<gpu::SinusoidKind>(kind));
  if (kind != 0 && config.dim < 4) model.fail("dim", "these sinusoids need at least 4.");
  config.scale_embeddings = noted_unless(job, true, model.flag("scale_embeddings", true));
}

void read_decoder(Section& model, Job& job, Config& config) {
  const auto cell =
      static_cast<Config::DecoderCell>(model.choice("decoder_cell", "attention", {{"attention", "ssru"}}));
  config.decoder_cell = noted_unless(job, Config::DecoderCell::attention, cell);
  config.zero_start = noted_unless(job, false, model.choice("decoder_start", "end", {{"end", "zero"}}) == 1);
  if (config.positions != Config::Positions::rotary) return;
  if (config.zero_start) model.fail("decoder_start", "zeros need sinusoidal or learned positions.\n  Choose \"end\".");
  if (config.has_ssru())
    model.fail("decoder_cell",
               "rotary positions lie in self-attention, which an SSRU replaces.\n  Choose other positions.");
}

void read_positions(Section& model, Job& job, Config& config) {
  config.positions =
      static_cast<Config::Positions>(model.choice("positions", "sinusoidal", {{"sinusoidal", "learned", "rotary"}}));
  if (config.positions == Config::Positions::sinusoidal && config.dim % 2 != 0) {
    model.fail("dim", "sinusoidal positions need an even number.");
  }
  if (config.positions == Config::Positions::sinusoidal) read_sinusoids(model, job, config);
  for (const char* key : {"sinusoids", "scale_embeddings"}) {
    if (model.has(key) && config.positions != Config::Positions::sinusoidal)
      model.fail(key, R"(it applies only with positions = "sinusoidal".)");
  }
  if (model.has("length")) config.length = model.integer("length", 0, 1, 1 << 24);
  if (config.positions != Config::Positions::rotary) {
    for (const char* key : {"rotary_base", "rotary_scaling"}) {
      if (model.has(key)) model.fail(key, R"(it applies only with positions = "rotary".)");
    }
    return;
  }
  if (config.head_dim() % 2 != 0) {
    model.fail("positions", fmt::format("rotary positions turn pairs of channels, but a head has {}.\n"
                                        "  Make model.dim / model.heads, or model.head_dim, an even number.",
                                        config.head_dim()));
  }
  config.rotary_base = noted_unless(job, config.rotary_base, model.real("rotary_base", config.rotary_base, {1}));
  config.rotary_scaling = read_rotary_scaling(model);
}

void read_transformer_shape(Section& model, Job& job, Config& config) {
  config.layers = model.integer("layers", 6, 1, most_layers);
  if (config.has_source()) config.decoder_layers = model.integer("decoder_layers", config.layers, 1, most_layers);
  config.dim = model.integer("dim", 512, 2, most_width);
  read_heads(model, job, config);
  config.ffn = model.integer("ffn", 4 * config.dim, 1, 4 * most_width);
  config.activation = static_cast<gpu::Activation>(
      1 + model.choice("activation", "relu", {{gpu::activation_names.begin() + 1, gpu::activation_names.end()}}));
  config.bias = noted_unless(job, true, model.flag("bias", true));
  config.qkv_bias = noted_unless(job, false, model.flag("qkv_bias", false) && !config.bias);
  config.qk_norm = noted_unless(job, false, model.flag("qk_norm", false));
  if (model.has("sliding_window")) config.window = model.integer("sliding_window", 0, 1, gpu::most_positions);

  read_norms(model, job, config);
  read_positions(model, job, config);
  if (config.has_source()) read_decoder(model, job, config);
  config.output_bias = noted_unless(job, false, model.flag("output_bias", false));
  read_lora(model, job, config);
  config.attention_dropout = static_cast<float>(model.real("attention_dropout", 0, below_one));
  config.tie_embeddings = model.flag("tie_embeddings", true);
}

}  // namespace

void read_model(Section& top, Job& job) {
  if (!top.has("model")) return;
  Names keys{"kind", "layers", "dim", "dropout", "tie_embeddings", "init", "from", "preset"};
  keys.insert(keys.end(), {"decoder_layers",
                           "heads",
                           "ffn",
                           "activation",
                           "norm",
                           "positions",
                           "attention_dropout",
                           "kv_heads",
                           "bias",
                           "norm_kind",
                           "norm_epsilon",
                           "rotary_base",
                           "rotary_scaling",
                           "length",
                           "head_dim",
                           "qk_norm",
                           "qkv_bias",
                           "sliding_window",
                           "lora",
                           "weights",
                           "sinusoids",
                           "scale_embeddings",
                           "output_bias",
                           "decoder_cell",
                           "decoder_start"});
  keys.insert(keys.end(), {"embedding_dim", "projection_dim", "cell_clip", "projection_clip", "skip_connections",
                           "negatives", "character_dim", "filters", "highways", "word_length"});
  if (Section given = top.table("model", {keys}); given.has("preset"))
    top.replace("model", with_preset(*top.take("model"), given));
  Section model = top.table("model", {keys});
  if (model.has("from")) return read_model_from(*top.take("model"), model, job);
  if (!model.has("kind"))
    model.fail("kind", R"(this key is missing. Choose "transformer", "transformer-lm", "lstm", "gru" or "elmo".)");

  Config& config = job.model.emplace();
  Names kinds;
  for (const gpu::ModelTraits& traits : gpu::model_kinds) kinds.emplace_back(traits.name);
  const size_t kind = model.choice("kind", "", {kinds});
  config.kind = static_cast<Config::Kind>(kind);
  if (config.recurrent()) {
    read_recurrent_shape(model, config);
  } else {
    read_transformer_shape(model, job, config);
  }
  config.dropout = static_cast<float>(model.real("dropout", 0.1, below_one));
  config.init = read_init(model);
  model.refuse_unread(config.recurrent() ? "to kind = " + toml_string(kinds[kind])
                      : config.has_source() ||
                              !(model.has("decoder_layers") || model.has("decoder_cell") || model.has("decoder_start"))
                          ? "to a Transformer"
                          : "to a language model");
}

}  // namespace flowtrain
