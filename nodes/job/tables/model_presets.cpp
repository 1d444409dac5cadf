// `model.preset` stands for the keys of a well-known shape.

#include <algorithm>

#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

struct ModelPreset {
  const char* name;
  int dim;
  int ffn;
  int heads;
  int decoder_layers;
  bool is_student;  ///< It has an SSRU decoder, and no dropout.
};

constexpr auto model_presets = std::to_array<ModelPreset>({
    {"transformer-base", 512, 2048, 8, 6, false},
    {"transformer-big", 1024, 4096, 16, 6, false},
    {"bergamot-tiny", 256, 1536, 8, 2, true},
    {"bergamot-base-memory", 384, 1536, 8, 4, true},
    {"bergamot-base", 512, 2048, 8, 2, true},
});

std::map<std::string, std::string> keys_of(const ModelPreset& preset) {
  return {{"kind", R"("transformer")"},
          {"layers", "6"},
          {"decoder_layers", std::to_string(preset.decoder_layers)},
          {"dim", std::to_string(preset.dim)},
          {"ffn", std::to_string(preset.ffn)},
          {"heads", std::to_string(preset.heads)},
          {"decoder_cell", preset.is_student ? R"("ssru")" : R"("attention")"},
          {"dropout", preset.is_student ? "0.0" : "0.1"},
          {"norm", R"("post")"},
          {"norm_epsilon", "1e-6"},
          {"sinusoids", R"("marian")"},
          {"decoder_start", R"("zero")"},
          {"output_bias", "true"}};
}

/// A size that the job gives, or else the preset's. One of the wrong type is refused as it is read.
int64_t size_or(const Setting& table, const char* key, int64_t usual) {
  const Setting* given = table.find(key);
  return given != nullptr && given->type == Setting::Type::integer ? std::clamp<int64_t>(given->integer, 1, most_width)
                                                                   : usual;
}

/// The keys of `gpt2`, `llama` or `qwen3`. Each size follows from those before it: the layers, the width, the heads.
std::map<std::string, std::string> keys_of_language_model(const std::string& name, const Setting& table) {
  constexpr int64_t head_dim = 64;
  const int64_t layers = size_or(table, "layers", 12);
  const int64_t dim = size_or(table, "dim", head_dim * std::max<int64_t>(2, layers));
  int64_t heads = std::max<int64_t>(1, dim / size_or(table, "head_dim", head_dim));
  while (heads > 1 && table.find("head_dim") == nullptr && dim % (2 * heads) != 0) --heads;
  std::map<std::string, std::string> keys{{"kind", R"("transformer-lm")"},
                                          {"layers", std::to_string(layers)},
                                          {"dim", std::to_string(dim)},
                                          {"heads", std::to_string(heads)},
                                          {"dropout", "0.0"},
                                          {"init.normal", "0.02"}};
  if (name == "gpt2") {
    keys.insert({{"activation", R"("gelu")"}, {"positions", R"("learned")"}});
    return keys;
  }
  keys.insert({{"ffn", std::to_string(gpu::round_up(8 * dim / 3, head_dim))},
               {"activation", R"("swiglu")"},
               {"norm_kind", R"("rms")"},
               {"positions", R"("rotary")"},
               {"bias", "false"}});
  if (name == "qwen3") keys.insert({{"qk_norm", "true"}, {"norm_epsilon", "1e-6"}});
  return keys;
}

}  // namespace

Setting with_preset(Setting table, const Section& model) {
  Choices names;
  for (const ModelPreset& preset : model_presets) names.known.emplace_back(preset.name);
  names.known.insert(names.known.end(), {"gpt2", "llama", "qwen3"});
  const Setting named = *table.find("preset");
  const size_t index = model.choice_of("preset", model.text_of("preset", named), names);
  const std::map<std::string, std::string> keys =
      index < model_presets.size() ? keys_of(model_presets[index]) : keys_of_language_model(names.known[index], table);
  std::erase_if(table.items, [](const Setting& item) { return item.key == "preset"; });
  for (Setting& item : make_settings(keys, named.place).items) {
    if (table.find(item.key) == nullptr) table.items.push_back(std::move(item));
  }
  return table;
}

}  // namespace flowtrain
