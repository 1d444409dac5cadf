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

}  // namespace

Setting with_preset(Setting table, const Section& model) {
  if (model.has("from")) model.fail("preset", "model.from gives the shape.\n  Remove one of the two.");
  Choices names;
  for (const ModelPreset& preset : model_presets) names.known.emplace_back(preset.name);
  const Setting named = *table.find("preset");
  const ModelPreset& preset = model_presets.at(model.choice_of("preset", model.text_of("preset", named), names));
  std::erase_if(table.items, [](const Setting& item) { return item.key == "preset"; });
  for (Setting& item : make_settings(keys_of(preset), named.place).items) {
    if (table.find(item.key) == nullptr) table.items.push_back(std::move(item));
  }
  return table;
}

}  // namespace flowtrain
