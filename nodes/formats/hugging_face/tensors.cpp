#include "nodes/formats/hugging_face/tensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <stdexcept>

namespace flowtrain::hugging_face {
namespace {

using gpu::HostTensor;
using Link = TensorMap::Link;
using Tensors = std::map<std::string, HostTensor>;

const std::string head_name = "lm_head.weight";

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

TensorMap::TensorMap(const gpu::ModelConfig& config, Style style) : dim_(config.dim), style_(std::move(style)) {
  table("embedding.", {style_.embedding, config.vocabulary});
  if (!config.tie_embeddings) table("output.", {"lm_head.", config.vocabulary});
}

void TensorMap::table(const std::string& ours, const Part& theirs) { add(ours, {theirs}, "weight", dim_); }

void TensorMap::norm(const std::string& ours, const std::string& theirs) {
  add(ours, {{theirs, dim_}}, "weight");
  if (style_.norm_bias) add(ours, {{theirs, dim_}}, "bias");
}

void TensorMap::linear(const std::string& ours, const std::vector<Part>& parts, int64_t in) {
  add(ours, parts, "weight", in).transposed = style_.transposed;
  if (style_.linear_bias) add(ours, parts, "bias");
}

Link& TensorMap::add(const std::string& ours, std::vector<Part> parts, const char* last, int64_t columns) {
  for (Part& part : parts) part.name += last;
  return links_.emplace_back(Link{ours + last, std::move(parts), columns});
}

bool is_derived_tensor(const std::string& name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name.ends_with("rotary_emb.inv_freq");
}

std::vector<HostTensor> import_tensors(const gpu::ModelConfig& config, const TensorMap& map, std::string_view trunk,
                                       std::vector<HostTensor> theirs) {
  Tensors tensors;
  for (HostTensor& tensor : theirs) {
    const std::string name =
        tensor.name.starts_with(trunk) || tensor.name == head_name ? tensor.name : std::string(trunk) + tensor.name;
    if (!tensors.emplace(name, std::move(tensor)).second) throw std::runtime_error("has the tensor " + name + " twice");
  }

  if (config.tie_embeddings) drop_tied_head(tensors, map.links()[0].parts[0].name);

  std::vector<HostTensor> ours;
  for (const Link& link : map.links()) {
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

std::vector<HostTensor> export_tensors(const gpu::ModelConfig& config, const TensorMap& map,
                                       std::vector<HostTensor> ours) {
  Tensors tensors;
  for (HostTensor& tensor : ours) {
    const std::string name = tensor.name;
    tensors[name] = std::move(tensor);
  }

  std::vector<HostTensor> theirs;
  for (const Link& link : map.links()) {
    int64_t all_rows = 0;
    for (const TensorMap::Part& part : link.parts) all_rows += part.rows;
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

}  // namespace flowtrain::hugging_face
