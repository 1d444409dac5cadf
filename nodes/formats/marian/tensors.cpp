#include "nodes/formats/marian/tensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace flowtrain::marian {
namespace {

using gpu::HostTensor;

/// One tensor of ours, which is Marian's `parts` one below the other.
struct Link {
  std::string name;
  std::vector<std::string> parts;
  int64_t rows = 0;     ///< Of each part, as we lay it out.
  int64_t columns = 0;  ///< 0 for a vector.
  bool transposed = true;

  std::vector<int64_t> our_shape() const {
    const int64_t all = rows * std::ssize(parts);
    return columns == 0 ? std::vector{all} : std::vector{all, columns};
  }
  std::vector<int64_t> their_shape() const {
    return transposed ? std::vector{std::max<int64_t>(1, columns), rows} : std::vector{rows, columns};
  }
};

class Links {
 public:
  explicit Links(const gpu::ModelConfig& config) : config_(config) {
    const auto table = [&](const char* ours, const char* theirs, int64_t rows) {
      all.push_back({ours, {theirs}, rows, config.dim, false});
    };
    const bool all_tied = config.tie_embeddings && config.source_vocabulary == 0;
    table("embedding.weight", all_tied ? "Wemb" : "decoder_Wemb", config.vocabulary);
    if (!all_tied)
      table("source_embedding.weight", "encoder_Wemb",
            config.source_vocabulary != 0 ? config.source_vocabulary : config.vocabulary);
    if (!config.tie_embeddings) table("output.weight", "decoder_ff_logit_out_Wt", config.vocabulary);
    if (config.output_bias) all.push_back({"output.bias", {"decoder_ff_logit_out_b"}, config.vocabulary});
    stack("encoder", config.layers);
    stack("decoder", config.decoder_layers);
  }

  std::vector<Link> all;

 private:
  void stack(const std::string& side, int64_t layers) {
    const int64_t dim = config_.dim;
    const bool pre = config_.norm == gpu::ModelConfig::Norm::pre;
    for (int64_t layer = 0; layer < layers; ++layer) {
      const std::string ours = fmt::format("{}.layers.{}.", side, layer);
      const std::string theirs = fmt::format("{}_l{}_", side, layer + 1);
      if (side == "decoder" && config_.has_ssru()) {
        all.push_back({ours + "ssru.input.weight", {theirs + "rnn_W"}, dim, dim});
        linear(ours + "ssru.forget.", theirs + "rnn_", "f", dim, dim);
        norm(ours + "ssru.", theirs + (pre ? "rnn" : "rnn_ffn"), pre);
      } else {
        linear(ours + "self_attention.qkv.", theirs + "self_", "qkv", dim, dim);
        linear(ours + "self_attention.out.", theirs + "self_", "o", dim, dim);
        norm(ours + "self_attention.", theirs + "self_Wo", pre);
      }
      if (side == "decoder") {
        linear(ours + "cross_attention.q.", theirs + "context_", "q", dim, dim);
        linear(ours + "cross_attention.kv.", theirs + "context_", "kv", dim, dim);
        linear(ours + "cross_attention.out.", theirs + "context_", "o", dim, dim);
        norm(ours + "cross_attention.", theirs + "context_Wo", pre);
      }
      linear(ours + "feed_forward.up.", theirs + "ffn_", "1", config_.ffn, dim);
      linear(ours + "feed_forward.down.", theirs + "ffn_", "2", dim, config_.ffn);
      norm(ours + "feed_forward.", theirs + "ffn_ffn", pre);
    }
    if (pre) norm(side + ".", side + "_top", false);
  }

  /// Marian names each part by one of `letters`.
  void linear(const std::string& ours, const std::string& theirs, std::string_view letters, int64_t rows,
              int64_t columns) {
    for (const char kind : {'W', 'b'}) {
      Link& link =
          all.emplace_back(Link{ours + (kind == 'W' ? "weight" : "bias"), {}, rows, kind == 'W' ? columns : 0});
      for (const char letter : letters) link.parts.push_back(theirs + kind + letter);
    }
  }

  void norm(const std::string& ours, const std::string& theirs, bool pre) {
    all.push_back({ours + "norm.weight", {theirs + (pre ? "_ln_scale_pre" : "_ln_scale")}, config_.dim});
    all.push_back({ours + "norm.bias", {theirs + (pre ? "_ln_bias_pre" : "_ln_bias")}, config_.dim});
  }

  const gpu::ModelConfig& config_;
};

/// Appends the values of a matrix with so many rows, column by column.
void append_columns(std::span<const float> matrix, int64_t rows, std::vector<float>& out) {
  const int64_t columns = std::ssize(matrix) / rows;
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) out.push_back(matrix[row * columns + column]);
  }
}

HostTensor take_part(std::vector<HostTensor>& theirs, const std::string& name, const std::vector<int64_t>& shape) {
  const auto found = std::ranges::find(theirs, name, &HostTensor::name);
  if (found == theirs.end()) throw std::runtime_error("lacks the tensor " + name);
  HostTensor part = std::move(*found);
  theirs.erase(found);
  if (part.shape != shape)
    throw std::runtime_error(fmt::format("has {} as [{}], where its options give [{}]", name,
                                         fmt::join(part.shape, ", "), fmt::join(shape, ", ")));
  if (!std::ranges::all_of(part.values, [](float value) { return std::isfinite(value); }))
    throw std::runtime_error(fmt::format("has a value in {} that is not finite", name));
  return part;
}

}  // namespace

std::vector<gpu::LazyTensor> import_tensors(const gpu::ModelConfig& config, std::vector<HostTensor> theirs) {
  std::vector<gpu::LazyTensor> ours;
  for (Link& link : Links(config).all) {
    // Earlier releases of Marian kept an untied output as they keep other matrices.
    if (link.name == "output.weight" && std::ranges::count(theirs, "decoder_ff_logit_out_W", &HostTensor::name) > 0)
      link = {link.name, {"decoder_ff_logit_out_W"}, link.rows, link.columns};
    HostTensor whole{link.name, link.our_shape()};
    for (const std::string& name : link.parts) {
      const HostTensor part = take_part(theirs, name, link.their_shape());
      append_columns(part.values, link.transposed ? part.shape[0] : 1, whole.values);
    }
    ours.push_back(gpu::lazy(std::move(whole)));
  }
  if (!theirs.empty())
    throw std::runtime_error(fmt::format("has the tensor {}, for which its options give no place", theirs[0].name));
  return ours;
}

std::vector<HostTensor> export_tensors(gpu::ModelConfig config, std::vector<gpu::LazyTensor> ours) {
  if (!std::exchange(config.output_bias, true))
    ours.push_back(gpu::lazy({"output.bias", {config.vocabulary}, std::vector<float>(config.vocabulary)}));
  std::vector<HostTensor> theirs;
  for (const Link& link : Links(config).all) {
    const HostTensor whole = gpu::find_tensor(ours, link.name, link.our_shape()).load();
    const size_t each = whole.values.size() / link.parts.size();
    for (size_t index = 0; index < link.parts.size(); ++index) {
      HostTensor& part = theirs.emplace_back(HostTensor{link.parts[index], link.their_shape()});
      append_columns(std::span(whole.values).subspan(index * each, each), link.transposed ? link.rows : 1, part.values);
    }
  }
  return theirs;
}

}  // namespace flowtrain::marian
