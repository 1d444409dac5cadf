#include "nodes/store/model_spec.h"

#include <fmt/core.h>

#include "nodes/common/json.h"
#include "nodes/common/version.h"
#include "nodes/store/state_json.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;
using Config = gpu::ModelConfig;

constexpr int spec_version = 1;

/// An enumeration that is stored by name. `names` are in the order of its values.
template <class Value>
struct Named {
  Value& value;
  std::vector<std::string_view> names;
};
template <class Value>
Named(Value&, std::vector<std::string_view>) -> Named<Value>;

/// Calls `visit(name, field)` with each field that the config's kind has, under its key in a job. A third argument is
/// a value that the key leaves unsaid. These names are the stored format.
template <class Visit>
void for_each_field(Config& config, Visit& visit) {
  std::vector<std::string_view> kinds;
  kinds.reserve(gpu::model_kinds.size());
  for (const gpu::ModelTraits& traits : gpu::model_kinds) kinds.push_back(traits.name);
  visit("kind", Named{config.kind, kinds});
  const gpu::ModelTraits& traits = config.traits();
  visit("layers", config.layers);
  visit("dim", config.dim);
  visit("dropout", config.dropout);
  visit("init", config.init);
  if (!traits.reads_spelling) visit("tie_embeddings", config.tie_embeddings);
  if (!traits.recurrent) {
    if (traits.has_source) visit("decoder_layers", config.decoder_layers);
    visit("heads", config.heads);
    visit("kv_heads", config.kv_heads, 0);
    visit("ffn", config.ffn);
    visit("activation", Named{config.activation, {gpu::activation_names.begin(), gpu::activation_names.end()}});
    visit("bias", config.bias);
    visit("norm", Named{config.norm, {"pre", "post"}});
    visit("norm_kind", Named{config.norm_kind, {"layer", "rms"}});
    visit("norm_epsilon", config.norm_epsilon);
    visit("positions", Named{config.positions, {"sinusoidal", "learned", "rotary"}});
    visit("length", config.length, 0);
    visit("attention_dropout", config.attention_dropout);
    visit("head_dim", config.head_size, 0);
    visit("qk_norm", config.qk_norm, false);
    visit("qkv_bias", config.qkv_bias, false);
    visit("sliding_window", config.window, 0);
    visit("sinusoids", Named{config.sinusoids, {gpu::sinusoid_names.begin(), gpu::sinusoid_names.end()}},
          gpu::SinusoidKind::interleaved);
    visit("scale_embeddings", config.scale_embeddings, true);
    visit("output_bias", config.output_bias, false);
    visit("decoder_cell", Named{config.decoder_cell, {"attention", "ssru"}}, Config::DecoderCell::attention);
    visit("decoder_start", Named{config.zero_start, {"end", "zero"}}, false);
    visit("lora", config.lora, gpu::LoraConfig{});
    if (config.lora.rank > 0)
      visit("weights", Named{config.weights, {Config::weights_names.begin(), Config::weights_names.end()}});
    if (config.positions != Config::Positions::rotary) return;
    visit("rotary_base", config.rotary_base);
    visit("rotary_scaling", config.rotary_scaling, gpu::RotaryScaling{});
    return;
  }
  visit("skip_connections", config.skip_connections);
  if (traits.reads_spelling) {
    config.tie_embeddings = false;
    int64_t projection = config.output_dim();
    visit("projection_dim", projection);
    config.projection_dim = projection == config.dim ? 0 : projection;
    visit("character_dim", config.spelling.dim);
    visit("word_length", config.spelling.word_length);
    visit("filters", config.spelling.filters);
    visit("highways", config.spelling.highways);
    visit("activation", Named{config.spelling.tanh, {"relu", "tanh"}});
    visit("negatives", config.negatives, -1);
  } else {
    visit("projection_dim", config.projection_dim, 0);
    visit("embedding_dim", config.embedding_dim);
  }
  if (traits.has_cell) visit("cell_clip", config.cell_clip);
  if (traits.has_cell && (traits.reads_spelling || config.projection_dim != 0))
    visit("projection_clip", config.projection_clip);
}

template <class Visit>
void for_each_field(BatchOptions& batch, Visit& visit) {
  visit("layout", Named{batch.layout, {BatchOptions::layout_names.begin(), BatchOptions::layout_names.end()}});
  visit("tokens", batch.tokens, BatchOptions::no_limit);
  visit("sequences", batch.sequences, BatchOptions::no_limit);
  visit("length", batch.length);
  visit("pool", batch.pool);
  visit("too_long", Named{batch.too_long, {BatchOptions::too_long_names.begin(), BatchOptions::too_long_names.end()}});
  visit("mask_documents", batch.mask_documents, false);
}

struct FieldWriter {
  template <class Value>
  void operator()(const char* name, const Value& value) {
    json[name] = value;
  }
  template <class Value>
  void operator()(const char* name, const Value& value, const std::type_identity_t<Value>& unsaid) {
    if (!(value == unsaid)) (*this)(name, value);
  }
  template <class Value>
  void operator()(const char* name, const Named<Value>& named) {
    json[name] = named.names.at(static_cast<size_t>(named.value));
  }
  template <class Value>
  void operator()(const char* name, const Named<Value>& named, Value unsaid) {
    if (named.value != unsaid) (*this)(name, named);
  }
  void operator()(const char* name, float value) { json[name] = std::stod(fmt::format("{}", value)); }
  void operator()(const char* name, const gpu::LoraConfig& lora) {
    FieldWriter table{{{"rank", lora.rank}, {"targets", lora.targets}}};
    table("alpha", lora.alpha);
    table("dropout", lora.dropout);
    json[name] = table.json;
  }
  void operator()(const char* name, const gpu::Init& init) {
    const char* kind = init.kind == gpu::Init::Kind::normal ? "normal" : "uniform";
    json[name] = init.kind == gpu::Init::Kind::xavier ? Json("xavier") : Json{{kind, init.scale}};
  }
  void operator()(const char* name, const gpu::RotaryScaling& scaling) {
    json[name] = {{"factor", scaling.factor},
                  {"low_freq_factor", scaling.low_freq_factor},
                  {"high_freq_factor", scaling.high_freq_factor},
                  {"original_length", scaling.original_length}};
  }
  void operator()(const char* name, const std::vector<gpu::SpellingConfig::Filter>& filters) {
    for (const auto& [width, count] : filters) json[name].push_back({width, count});
  }

  Json json = Json::object();
};

/// A field that the JSON lacks keeps its default, so a field that is added later needs no new version.
struct FieldReader {
  template <class Value>
  void operator()(const char* name, Value&& value) {
    if (json.contains(name)) read(json[name], value);
  }
  template <class Value>
  void operator()(const char* name, Value& value, const std::type_identity_t<Value>& unsaid) {
    value = unsaid;
    (*this)(name, value);
  }
  template <class Value>
  void operator()(const char* name, Named<Value> named, Value unsaid) {
    named.value = unsaid;
    (*this)(name, named);
  }

  template <class Value>
  static void read(const Json& from, Value& value) {
    value = from.get<Value>();
  }
  template <class Value>
  static void read(const Json& from, Named<Value>& named) {
    const auto found = std::ranges::find(named.names, from.get<std::string>());
    if (found == named.names.end())
      throw std::runtime_error("has a model with " + from.dump() + ", which this release does not know");
    named.value = static_cast<Value>(found - named.names.begin());
  }
  static void read(const Json& from, gpu::LoraConfig& lora) {
    lora = {from.at("rank"), from.at("alpha"), from.at("dropout"), from.at("targets")};
  }
  static void read(const Json& from, gpu::Init& init) {
    if (from.contains("normal")) init = {gpu::Init::Kind::normal, from["normal"]};
    if (from.contains("uniform")) init = {gpu::Init::Kind::uniform, from["uniform"]};
  }
  static void read(const Json& from, gpu::RotaryScaling& scaling) {
    scaling = {from.at("factor"), from.at("low_freq_factor"), from.at("high_freq_factor"), from.at("original_length")};
  }
  static void read(const Json& from, std::vector<gpu::SpellingConfig::Filter>& filters) {
    for (const Json& filter : from) filters.push_back({filter.at(0), filter.at(1)});
  }

  const Json& json;
};

template <class Options>
Json fields_of(Options options) {
  FieldWriter writer;
  for_each_field(options, writer);
  return writer.json;
}

/// A fingerprint's values are JSON already, but for inline tables such as `{ normal = 0.02 }`.
Json json_of_toml(std::string value) {
  for (size_t sign = 0; value.starts_with('{') && (sign = value.find(" =")) != std::string::npos;) {
    value.replace(sign, 2, "\":");
    value.insert(value.rfind(' ', sign) + 1, "\"");
  }
  return Json::parse(value);
}

}  // namespace

void to_json(Json& json, const ModelSpec& spec) {
  json = {{"format", spec_version}, {"model", fields_of(spec.model)}, {"batch", fields_of(spec.batch)}};
  if (!spec.base.place.empty()) json["base"] = {{"place", spec.base.place}, {"hash", spec.base.hash}};
}

void from_json(const Json& json, ModelSpec& spec) {
  if (json.at("format") > spec_version) throw LaterFormat(json["format"].dump() + " of a model's spec", spec_version);
  FieldReader model{json.at("model")};
  FieldReader batch{json.at("batch")};
  for_each_field(spec.model, model);
  for_each_field(spec.batch, batch);
  if (json.contains("base")) spec.base = {json["base"].at("place"), json["base"].at("hash")};
  if (const std::string fault = gpu::fault_of(spec.model); !fault.empty())
    throw std::runtime_error("is damaged: in its model, " + fault);
}

Json spec_in_fingerprint(const std::map<std::string, std::string>& fingerprint) {
  if (!fingerprint.contains("model.kind")) return nullptr;
  Json spec = {{"format", spec_version}, {"batch", Json::object()}};
  for (const auto& [key, value] : fingerprint) {
    const size_t dot = key.find('.');
    if (key.starts_with("batch.") || (key.starts_with("model.") && !key.starts_with("model.from")))
      spec[key.substr(0, dot)][key.substr(dot + 1)] = json_of_toml(value);
  }
  return spec;
}

std::map<std::string, std::string> job_keys_of(const gpu::ModelConfig& config) {
  std::map<std::string, std::string> keys;
  const Json fields = fields_of(config);
  for (const auto& [name, value] : fields.items()) {
    if (!value.is_object()) {
      keys["model." + name] = value.dump();
      continue;
    }
    for (const auto& [inner, part] : value.items()) keys[fmt::format("model.{}.{}", name, inner)] = part.dump();
  }
  return keys;
}

}  // namespace flowtrain
