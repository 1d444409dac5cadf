#include "nodes/formats/hugging_face/tensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <stdexcept>

namespace flowtrain {
namespace {

using gpu::HostTensor;
using Tensors = std::map<std::string, HostTensor>;

/// One tensor of ours, which is theirs one below the other.
struct Link {
  struct Part {
    std::string name;
    int64_t rows = 0;
  };

  std::string name;
  std::vector<Part> parts;
  int64_t columns = 0;      ///< 0 for a vector.
  bool transposed = false;  ///< Theirs is [in, out].

  std::vector<int64_t> shape(int64_t rows) const {
    return columns == 0 ? std::vector<int64_t>{rows} : std::vector<int64_t>{rows, columns};
  }
};

const std::string head_name = "lm_head.weight";

class Links {
 public:
  explicit Links(const gpu::ModelConfig& config) : config_(config) {
    add("embedding.", {{is_llama(config) ? "model.embed_tokens." : "transformer.wte.", config.vocabulary}}, "weight",
        config.dim);
    if (!config.tie_embeddings) add("output.", {{"lm_head.", config.vocabulary}}, "weight", config.dim);
    if (!is_llama(config)) add("decoder.positions.", {{"transformer.wpe.", config.length}}, "weight", config.dim);
    for (int64_t layer = 0; layer < config.layers; ++layer) {
      const std::string ours = fmt::format("decoder.layers.{}.", layer);
      if (is_llama(config)) {
        add_llama_layer(ours, fmt::format("model.layers.{}.", layer));
      } else {
        add_gpt2_layer(ours, fmt::format("transformer.h.{}.", layer));
      }
    }
    norm("decoder.norm.", is_llama(config) ? "model.norm." : "transformer.ln_f.");
  }

  const std::vector<Link>& all() const { return links_; }

 private:
  void add_gpt2_layer(const std::string& ours, const std::string& theirs) {
    const int64_t dim = config_.dim;
    norm(ours + "self_attention.norm.", theirs + "ln_1.");
    linear(ours + "self_attention.qkv.", {{theirs + "attn.c_attn.", 3 * dim}}, dim);
    linear(ours + "self_attention.out.", {{theirs + "attn.c_proj.", dim}}, dim);
    norm(ours + "feed_forward.norm.", theirs + "ln_2.");
    linear(ours + "feed_forward.up.", {{theirs + "mlp.c_fc.", config_.ffn}}, dim);
    linear(ours + "feed_forward.down.", {{theirs + "mlp.c_proj.", dim}}, config_.ffn);
  }

  void add_llama_layer(const std::string& ours, const std::string& theirs) {
    const int64_t dim = config_.dim;
    norm(ours + "self_attention.norm.", theirs + "input_layernorm.");
    linear(ours + "self_attention.qkv.",
           {{theirs + "self_attn.q_proj.", dim},
            {theirs + "self_attn.k_proj.", config_.kv_dim()},
            {theirs + "self_attn.v_proj.", config_.kv_dim()}},
           dim);
    linear(ours + "self_attention.out.", {{theirs + "self_attn.o_proj.", dim}}, dim);
    norm(ours + "feed_forward.norm.", theirs + "post_attention_layernorm.");
    linear(ours + "feed_forward.up.",
           {{theirs + "mlp.gate_proj.", config_.ffn}, {theirs + "mlp.up_proj.", config_.ffn}}, dim);
    linear(ours + "feed_forward.down.", {{theirs + "mlp.down_proj.", dim}}, config_.ffn);
  }

  void norm(const std::string& ours, const std::string& theirs) {
    add(ours, {{theirs, config_.dim}}, "weight");
    if (!is_llama(config_)) add(ours, {{theirs, config_.dim}}, "bias");
  }

  void linear(const std::string& ours, const std::vector<Link::Part>& parts, int64_t in) {
    add(ours, parts, "weight", in).transposed = !is_llama(config_);
    if (config_.bias || !is_llama(config_)) add(ours, parts, "bias");
  }

  Link& add(const std::string& ours, std::vector<Link::Part> parts, const char* last, int64_t columns = 0) {
    for (Link::Part& part : parts) part.name += last;
    return links_.emplace_back(Link{ours + last, std::move(parts), columns});
  }

  gpu::ModelConfig config_;
  std::vector<Link> links_;
};

void transpose(HostTensor& matrix) {
  const int64_t rows = matrix.shape[0];
  const int64_t columns = matrix.shape[1];
  constexpr int64_t band = 16;  // So many rows at a time, to fill whole cache lines.
  std::vector<float> values(matrix.values.size());
  for (int64_t first = 0; first < rows; first += band) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < std::min(rows, first + band); ++row) {
        values[column * rows + row] = matrix.values[row * columns + column];
      }
    }
  }
  matrix.values = std::move(values);
  matrix.shape = {columns, rows};
}

HostTensor take(Tensors& tensors, const std::string& name, const std::vector<int64_t>& shape) {
  auto entry = tensors.extract(name);
  if (entry.empty()) throw std::runtime_error("lacks the tensor " + name);
  if (entry.mapped().shape != shape) {
    throw std::runtime_error(fmt::format("has {} as [{}], where its settings give [{}]", name,
                                         fmt::join(entry.mapped().shape, ", "), fmt::join(shape, ", ")));
  }
  if (!std::ranges::all_of(entry.mapped().values, [](float value) { return std::isfinite(value); })) {
    throw std::runtime_error(fmt::format("has a value in {} that is not finite", name));
  }
  return std::move(entry.mapped());
}

/// A tied matrix may be saved under either of its names, or both.
void drop_tied_head(Tensors& tensors, const std::string& embedding) {
  auto head = tensors.extract(head_name);
  if (head.empty()) return;
  const auto found = tensors.find(embedding);
  if (found == tensors.end()) {
    tensors[embedding] = std::move(head.mapped());
  } else if (found->second.values != head.mapped().values) {
    throw std::runtime_error(fmt::format("has tie_word_embeddings set, but {} differs from {}", head_name, embedding));
  }
}

}  // namespace

bool is_derived_tensor(const std::string& name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name.ends_with("rotary_emb.inv_freq");
}

std::vector<HostTensor> from_hugging_face(const gpu::ModelConfig& config, std::vector<HostTensor> theirs) {
  const std::string trunk = is_llama(config) ? "model." : "transformer.";  // A model with no head leaves it out.
  Tensors tensors;
  for (HostTensor& tensor : theirs) {
    const std::string name =
        tensor.name.starts_with(trunk) || tensor.name == head_name ? tensor.name : trunk + tensor.name;
    if (!tensors.emplace(name, std::move(tensor)).second) throw std::runtime_error("has the tensor " + name + " twice");
  }
  const Links links(config);
  if (config.tie_embeddings) drop_tied_head(tensors, links.all()[0].parts[0].name);

  std::vector<HostTensor> ours;
  for (const Link& link : links.all()) {
    HostTensor& whole = ours.emplace_back(HostTensor{link.name, link.shape(0)});
    for (const auto& [name, rows] : link.parts) {
      HostTensor part = take(tensors, name, link.transposed ? std::vector{link.columns, rows} : link.shape(rows));
      if (link.transposed) transpose(part);
      whole.shape[0] += rows;
      whole.values.insert(whole.values.end(), part.values.begin(), part.values.end());
    }
  }
  if (!tensors.empty()) {
    throw std::runtime_error(
        fmt::format("has the tensor {}, for which its settings give no place", tensors.begin()->second.name));
  }
  return ours;
}

std::vector<HostTensor> to_hugging_face(const gpu::ModelConfig& config, std::vector<HostTensor> ours) {
  Tensors tensors;
  for (HostTensor& tensor : ours) {
    const std::string name = tensor.name;
    tensors[name] = std::move(tensor);
  }
  const Links links(config);
  std::vector<HostTensor> theirs;
  for (const Link& link : links.all()) {
    int64_t all_rows = 0;
    for (const Link::Part& part : link.parts) all_rows += part.rows;
    if (!config.bias && link.name.ends_with(".bias")) {
      tensors.try_emplace(link.name, HostTensor{link.name, {all_rows}, std::vector<float>(all_rows)});
    }
    const HostTensor whole = take(tensors, link.name, link.shape(all_rows));
    auto start = whole.values.begin();
    for (const auto& [name, rows] : link.parts) {
      const auto end = start + rows * std::max<int64_t>(link.columns, 1);
      theirs.push_back({name, link.shape(rows), std::vector<float>(start, end)});
      if (link.transposed) transpose(theirs.back());
      start = end;
    }
  }
  return theirs;
}

}  // namespace flowtrain
