// A language model becomes the one file that llama.cpp serves, with its tokenizer and its chat template.

#include "nodes/formats/hugging_face/export.h"

#include <fmt/core.h>

#include "gpu/models/layers.h"
#include "nodes/common/errors.h"
#include "nodes/formats/gguf/token_table.h"
#include "nodes/formats/gguf/writer.h"
#include "nodes/vocabulary/chat_format.h"

namespace flowtrain {
namespace {

using gpu::DType;
using gpu::ModelConfig;

/// llama.cpp's name for a tensor of `transformers`.
std::string gguf_name_of(std::string name) {
  static const std::vector<std::pair<std::string, std::string>> renamings{{"model.layers.", "blk."},
                                                                          {"transformer.h.", "blk."},
                                                                          {"model.embed_tokens", "token_embd"},
                                                                          {"transformer.wte", "token_embd"},
                                                                          {"transformer.wpe", "position_embd"},
                                                                          {"model.norm", "output_norm"},
                                                                          {"transformer.ln_f", "output_norm"},
                                                                          {"lm_head", "output"},
                                                                          {"input_layernorm", "attn_norm"},
                                                                          {"ln_1", "attn_norm"},
                                                                          {"post_attention_layernorm", "ffn_norm"},
                                                                          {"ln_2", "ffn_norm"},
                                                                          {"self_attn.q_proj", "attn_q"},
                                                                          {"self_attn.k_proj", "attn_k"},
                                                                          {"self_attn.v_proj", "attn_v"},
                                                                          {"self_attn.o_proj", "attn_output"},
                                                                          {"self_attn.q_norm", "attn_q_norm"},
                                                                          {"self_attn.k_norm", "attn_k_norm"},
                                                                          {"attn.c_attn", "attn_qkv"},
                                                                          {"attn.c_proj", "attn_output"},
                                                                          {"mlp.gate_proj", "ffn_gate"},
                                                                          {"mlp.up_proj", "ffn_up"},
                                                                          {"mlp.down_proj", "ffn_down"},
                                                                          {"mlp.c_fc", "ffn_up"},
                                                                          {"mlp.c_proj", "ffn_down"}};
  for (const auto& [theirs, own] : renamings) {
    if (const size_t place = name.find(theirs); place != std::string::npos) name.replace(place, theirs.size(), own);
  }
  return name;
}

/// llama.cpp's Llama turns neighbouring channels together, where ours turns each with the one half a head on.
void interleave_heads(gpu::LazyTensor& tensor, int64_t head_dim) {
  const int64_t cols = tensor.shape.size() == 2 ? tensor.cols() : 1;
  tensor.read = [=, plain = std::move(tensor.read)](int64_t first, std::span<float> values) {
    for (int64_t done = 0; done < std::ssize(values); done += cols) {
      const int64_t row = (first + done) / cols;
      const int64_t channel = row % head_dim;
      plain((row - channel + channel % 2 * (head_dim / 2) + channel / 2) * cols, values.subspan(done, cols));
    }
  };
}

/// What each rotary frequency is divided by.
gpu::LazyTensor rotary_factors(const ModelConfig& config) {
  ModelConfig unscaled = config;
  unscaled.rotary_scaling = {};
  std::vector<float> factors = gpu::rotary_frequencies(unscaled);
  std::ranges::transform(factors, gpu::rotary_frequencies(config), factors.begin(), std::divides());
  return gpu::lazy({"rope_freqs.weight", {std::ssize(factors)}, factors});
}

void refuse_what_llama_cpp_lacks(const ModelConfig& config, std::string_view name) {
  const auto refuse_if = [&](bool found, const char* setting) {
    if (found)
      throw UsageError(
          fmt::format("llama.cpp cannot run this architecture with {}.\n  Export with --to huggingface.", setting));
  };
  refuse_if(name.empty(), "any settings");
  refuse_if(config.activation == gpu::Activation::relu, R"(model.activation = "relu")");
  refuse_if(name != "llama" && config.rotary_scaling.factor != 1, "model.rotary_scaling");
  refuse_if(name == "qwen2" && config.q_dim() != config.dim, "model.head_dim");
}

void describe_model(const ModelConfig& config, const std::string& name, gguf::Writer& out) {
  const auto count = [&](const char* key, int64_t value) { out.set(name + "." + key, static_cast<uint32_t>(value)); };
  count("block_count", config.layers);
  count("context_length", config.window != 0 ? std::min(config.window, config.length) : config.length);
  count("embedding_length", config.dim);
  count("feed_forward_length", config.ffn);
  count("attention.head_count", config.heads);
  count("attention.head_count_kv", config.kv_dim() / config.head_dim());
  count("attention.key_length", config.head_dim());
  count("attention.value_length", config.head_dim());
  count("vocab_size", config.vocabulary);
  const bool rms = config.norm_kind == ModelConfig::NormKind::rms;
  out.set(name + (rms ? ".attention.layer_norm_rms_epsilon" : ".attention.layer_norm_epsilon"), config.norm_epsilon);
  if (config.positions != ModelConfig::Positions::rotary) return;
  count("rope.dimension_count", config.head_dim());
  out.set(name + ".rope.freq_base", static_cast<float>(config.rotary_base));
}

void describe_tokens(const SavedModel& model, gguf::Writer& out) {
  const Vocabulary& vocabulary = model.vocabularies.target();
  const Conventions& conventions = model.vocabularies.conventions();
  const int32_t start = model.vocabularies.start_token();
  const gguf::TokenTable table = gguf::token_table(vocabulary, model.vocabulary_options.at(0), conventions.pieces);
  out.set("tokenizer.ggml.model", table.model);
  out.set("tokenizer.ggml.pre", table.pre);
  out.set("tokenizer.ggml.tokens", table.tokens);
  out.set("tokenizer.ggml.token_type", table.types);
  if (!table.scores.empty()) out.set("tokenizer.ggml.scores", table.scores);
  if (table.model == "gpt2") out.set("tokenizer.ggml.merges", table.merges);
  out.set("tokenizer.ggml.add_space_prefix", table.add_space_prefix);
  out.set("tokenizer.ggml.add_bos_token", start >= 0);
  out.set("tokenizer.ggml.add_eos_token", false);

  const auto set_id = [&](const char* role, int64_t id) {
    if (id >= 0 && id < vocabulary.size())
      out.set(fmt::format("tokenizer.ggml.{}_token_id", role), static_cast<uint32_t>(id));
  };
  std::map<std::string, std::string> variables = conventions.chat.variables;
  const auto id_named = [&](const char* variable) {
    return std::ranges::find(table.tokens, variables[variable]) - table.tokens.begin();
  };
  const int64_t named_start =
      id_named("bos_token") < vocabulary.size() ? id_named("bos_token") : vocabulary.end_token();
  set_id("bos", start >= 0 ? start : named_start);
  set_id("unknown", id_named("unk_token"));
  set_id("padding", id_named("pad_token"));
  const std::vector<int32_t> stops =
      model.knows_chats ? model.vocabularies.chat().stop_tokens() : model.vocabularies.stop_tokens();
  constexpr std::array stop_roles{"eos", "eot", "eom"};
  for (size_t index = 0; index < std::min(stops.size(), stop_roles.size()); ++index)
    set_id(stop_roles.at(index), stops[index]);
  const std::string source = model.knows_chats ? model.vocabularies.chat().source() : conventions.chat.source;
  if (!source.empty()) out.set("tokenizer.chat_template", source);
}

}  // namespace

Export export_gguf(SavedModel model, DType type) {
  const ModelConfig& config = model.config;
  const hugging_face::Architecture& architecture = hugging_face::architecture_for(model, "gguf");
  const std::string name(architecture.gguf_name);
  refuse_what_llama_cpp_lacks(config, name);
  hugging_face::make_plain(model);

  gguf::Writer out;
  out.set("general.architecture", name);
  const uint32_t file_type = type == DType::f32 ? 0 : type == DType::f16 ? 1 : type == DType::i8 ? 7 : 32;
  out.set("general.file_type", file_type);
  out.set("general.quantization_version", uint32_t{2});
  describe_model(config, name, out);
  describe_tokens(model, out);

  if (config.rotary_scaling.factor != 1) out.add(rotary_factors(config));
  for (gpu::LazyTensor& tensor :
       hugging_face::export_tensors(config, architecture.map_tensors(config), model.weights, true)) {
    tensor.name = gguf_name_of(tensor.name);
    const auto is = [&](const char* part) { return tensor.name.find(part) != std::string::npos; };
    if (name == "llama" && (is(".attn_q.") || is(".attn_k."))) interleave_heads(tensor, config.head_dim());
    // llama.cpp computes with vectors and positions only in f32, and a block of Q8_0 cannot span two rows.
    tensor.type = type == DType::i8 && tensor.cols() % gguf::Writer::block != 0 ? DType::f16 : type;
    if (tensor.shape.size() == 1 || is("position_embd")) tensor.type = DType::f32;
    out.add(std::move(tensor));
  }
  return {out.file("model.gguf")};
}

}  // namespace flowtrain
