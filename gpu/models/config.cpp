#include "gpu/models/config.h"

#include <fmt/core.h>

namespace flowtrain::gpu {

std::string fault_of(const ModelConfig& config) {
  std::string fault;
  const auto need = [&](bool holds, const std::string& rule) {
    if (!holds && fault.empty()) fault = rule;
  };
  const auto range = [&](const char* name, int64_t value, int64_t least, int64_t most) {
    need(value >= least && value <= most, fmt::format("{} must be from {} to {}", name, least, most));
  };
  range("layers", config.layers, 1, most_layers);
  range("dim", config.dim, 1, most_width);
  range("length", config.length, 0, most_positions);
  for (const float rate : {config.dropout, config.attention_dropout})
    need(rate >= 0 && rate < 1, "a dropout must be from 0 to below 1");

  if (config.recurrent()) {
    range("projection_dim", config.projection_dim, 0, most_width);
    need(config.cell_clip >= 0 && config.projection_clip >= 0, "a clip must not be below 0");
    if (!config.traits().reads_spelling) {
      range("embedding_dim", config.embedding_dim, 1, most_width);
      return fault;
    }
    const SpellingConfig& spelling = config.spelling;
    range("projection_dim", config.projection_dim, 0, config.dim);
    range("character_dim", spelling.dim, 1, 1024);
    range("word_length", spelling.word_length, 3, SpellingConfig::longest_word);
    range("highways", spelling.highways, 0, most_layers);
    need(!spelling.filters.empty(), "there must be a filter");
    for (const SpellingConfig::Filter& filter : spelling.filters) {
      range("a filter's width", filter.width, 1, spelling.word_length);
      range("a filter's count", filter.count, 1, 1 << 16);
    }
    return fault;
  }

  range("decoder_layers", config.decoder_depth(), 1, most_layers);
  range("heads", config.heads, 1, most_width);
  range("kv_heads", config.kv_heads, 0, config.heads);
  range("ffn", config.ffn, 1, 4 * most_width);
  if (!fault.empty()) return fault;
  range("head_dim", config.head_size, 0, most_width / config.heads);
  range("sliding_window", config.window, 0, most_positions);
  range("LoRA's rank", config.lora.rank, 0, 4096);
  need(config.lora.dropout >= 0 && config.lora.dropout < 1, "a dropout must be from 0 to below 1");
  need(config.head_size != 0 || config.dim % config.heads == 0, "dim must be a multiple of heads");
  need(config.kv_heads == 0 || config.heads % config.kv_heads == 0, "heads must be a multiple of kv_heads");
  need(config.norm_epsilon >= 1e-30F && config.norm_epsilon <= 1, "the norms' epsilon must be from 1e-30 to 1");
  need(config.sinusoids == SinusoidKind::interleaved || (config.dim % 2 == 0 && config.dim >= 4),
       "these sinusoids need an even dim of at least 4");
  if (config.positions != ModelConfig::Positions::rotary) return fault;
  need(!config.zero_start, "a decoder that starts from zeros needs sinusoidal or learned positions");
  const RotaryScaling& scaling = config.rotary_scaling;
  need(config.head_dim() % 2 == 0, "rotary positions need an even number of channels in a head");
  need(config.rotary_base >= 1, "the rotary base must be at least 1");
  need(scaling.factor > 0 && scaling.low_freq_factor > 0 && scaling.high_freq_factor > scaling.low_freq_factor,
       "the rotary scaling's factors must be above 0, with high_freq_factor above low_freq_factor");
  return fault;
}

}  // namespace flowtrain::gpu
