// `[model.lora]` and `model.weights`.

#include <fmt/format.h>

#include <algorithm>

#include "nodes/common/text/utf8.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

/// Reads the parts that get adapters, in the order of LoraConfig::parts. It takes peft's names for Llama's too.
Names read_lora_targets(Section& table, const gpu::ModelConfig& config) {
  Names parts(gpu::LoraConfig::parts.begin(), gpu::LoraConfig::parts.end());
  if (config.activation != gpu::Activation::swiglu) std::erase(parts, "gate");
  if (table.has("targets")) {
    Names given;
    for (const Setting* item : table.one_or_more("targets")) {
      std::string name = table.text_of("targets", *item);
      if (name == "all" || name == "all-linear") {
        given = parts;
        continue;
      }
      if (name.ends_with("_proj")) name = name == "o_proj" ? "out" : name.substr(0, name.size() - 5);
      given.push_back(parts[table.choice_of("targets", name, {parts})]);
    }
    std::erase_if(parts, [&](const std::string& part) { return std::ranges::count(given, part) == 0; });
  }
  const auto count =
      std::ranges::count_if(parts, [](const std::string& part) { return part == "q" || part == "k" || part == "v"; });
  if (config.adapts_qkv_whole() && count % 3 != 0)
    table.fail("targets",
               "this model has one matrix for \"q\", \"k\" and \"v\", and so one adapter.\n  Name all three, or none.");
  Names quoted(parts.size());
  std::ranges::transform(parts, quoted.begin(), toml_string);
  table.note_list("targets", quoted);
  return parts;
}

}  // namespace

void read_lora(Section& model, const Job& job, gpu::ModelConfig& config) {
  if (!model.has("lora")) {
    if (model.has("weights"))
      model.fail("weights",
                 "it says how frozen weights are held, and all of these train.\n  Add [model.lora], or remove it.");
    return;
  }
  if (job.from.empty())
    model.fail(
        "lora",
        "adapters train beside a frozen model, and the job has none.\n  Name one in model.from, or remove the table.");
  Section table = model.table("lora", {{"rank", "alpha", "dropout", "targets"}});
  if (!table.has("rank")) table.fail("rank", "this key is missing.\n  Give the adapters' width, such as 16.");
  gpu::LoraConfig& lora = config.lora;
  lora.rank = table.integer("rank", 0, 1, 4096);
  lora.alpha =
      static_cast<float>(table.real("alpha", 2 * static_cast<double>(lora.rank), {.most = 1e9, .open_below = true}));
  lora.dropout = static_cast<float>(table.real("dropout", 0, below_one));
  lora.targets = read_lora_targets(table, config);
  using Config = gpu::ModelConfig;
  config.weights = static_cast<Config::Weights>(
      model.choice("weights", "stored", {{Config::weights_names.begin(), Config::weights_names.end()}}));
}

}  // namespace flowtrain
