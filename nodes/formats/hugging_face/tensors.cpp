#include "nodes/formats/hugging_face/tensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <stdexcept>

#include "nodes/store/mapped_weights.h"

namespace flowtrain::hugging_face {
namespace {

using gpu::LazyTensor;
using Link = TensorMap::Link;
using Tensors = std::map<std::string, LazyTensor>;

const std::string head_name = "lm_head.weight";

/// Each piece of the result reads all of the matrix, so this suits only those of a layer.
LazyTensor transposed(LazyTensor matrix) {
  const int64_t rows = matrix.shape[0];
  const int64_t columns = matrix.shape[1];
  LazyTensor result{matrix.name, {columns, rows}, matrix.type};
  result.read = [=, source = std::move(matrix)](int64_t first, std::span<float> values) {
    const int64_t first_column = first / rows;
    const int64_t count = std::ssize(values) / rows;
    source.for_each_piece([&](int64_t start, std::span<float> piece) {
      for (int64_t column = 0; column < count; ++column) {
        for (int64_t row = 0; row < std::ssize(piece) / columns; ++row)
          values[column * rows + start / columns + row] = piece[row * columns + first_column + column];
      }
    });
  };
  return result;
}

/// Reads the parts one after another, and throws at a value that is not finite.
LazyTensor::Read joined(std::vector<LazyTensor> parts, std::string folder) {
  return [parts = std::move(parts), folder = std::move(folder)](int64_t first, std::span<float> values) {
    for (const LazyTensor& part : parts) {
      const std::span<float> own = values.first(std::clamp<int64_t>(part.size() - first, 0, std::ssize(values)));
      if (!own.empty()) part.read(first, own);
      float sum = 0;
#pragma omp simd reduction(+ : sum)
      for (size_t i = 0; i < own.size(); ++i) sum += own[i] * 0;  // NOLINT(modernize-loop-convert): OpenMP needs it.
      if (sum != 0)
        throw std::runtime_error(
            fmt::format("{} has a value in {} that is not finite.\n  Download it again.", folder, part.name));
      values = values.subspan(own.size());
      first = std::max<int64_t>(0, first - part.size());
    }
  };
}

LazyTensor take(Tensors& tensors, const std::string& name, const std::vector<int64_t>& shape) {
  auto entry = tensors.extract(name);
  if (entry.empty()) throw std::runtime_error("lacks the tensor " + name);
  if (entry.mapped().shape != shape) {
    throw std::runtime_error(fmt::format("has {} as [{}], where its settings give [{}]", name,
                                         fmt::join(entry.mapped().shape, ", "), fmt::join(shape, ", ")));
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
  } else if (!have_same_values(found->second, head.mapped())) {
    throw std::runtime_error(fmt::format("has tie_word_embeddings set, but {} differs from {}", head_name, embedding));
  }
}

}  // namespace

bool have_same_values(const LazyTensor& one, const LazyTensor& other) {
  bool same = one.shape == other.shape;
  std::vector<float> theirs;
  one.for_each_piece([&](int64_t first, std::span<float> values) {
    if (!same) return;
    theirs.resize(values.size());
    other.read(first, theirs);
    same = std::ranges::equal(values, theirs);
  });
  return same;
}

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

std::vector<LazyTensor> import_tensors(const gpu::ModelConfig& config, const TensorMap& map, std::string_view trunk,
                                       std::vector<LazyTensor> theirs, const std::string& folder) {
  Tensors tensors;
  for (LazyTensor& tensor : theirs) {
    const std::string name =
        tensor.name.starts_with(trunk) || tensor.name == head_name ? tensor.name : std::string(trunk) + tensor.name;
    if (!tensors.emplace(name, std::move(tensor)).second) throw std::runtime_error("has the tensor " + name + " twice");
  }

  if (config.tie_embeddings) drop_tied_head(tensors, map.links()[0].parts[0].name);

  std::vector<LazyTensor> ours;
  for (const Link& link : map.links()) {
    LazyTensor& whole = ours.emplace_back(LazyTensor{link.name, link.shape(0), gpu::DType::bf16});
    std::vector<LazyTensor> parts;
    for (const auto& [name, rows] : link.parts) {
      LazyTensor part = take(tensors, name, link.transposed ? std::vector{link.columns, rows} : link.shape(rows));
      whole.shape[0] += rows;
      if (part.type != gpu::DType::bf16) whole.type = gpu::DType::f32;
      parts.push_back(link.transposed ? transposed(std::move(part)) : std::move(part));
    }
    whole.read = with_place_of(parts, joined(parts, folder));
  }
  if (!tensors.empty()) {
    throw std::runtime_error(
        fmt::format("has the tensor {}, for which its settings give no place", tensors.begin()->second.name));
  }
  return ours;
}

std::vector<LazyTensor> export_tensors(const gpu::ModelConfig& config, const TensorMap& map,
                                       std::vector<LazyTensor> ours, bool out_by_in) {
  Tensors tensors;
  for (LazyTensor& tensor : ours) {
    const std::string name = tensor.name;
    tensors[name] = std::move(tensor);
  }
  std::vector<LazyTensor> theirs;
  for (const Link& link : map.links()) {
    int64_t all_rows = 0;
    for (const TensorMap::Part& part : link.parts) all_rows += part.rows;
    if (!config.bias && link.name.ends_with(".bias"))
      tensors.try_emplace(link.name, gpu::lazy({link.name, {all_rows}, std::vector<float>(all_rows)}));
    const LazyTensor whole = take(tensors, link.name, link.shape(all_rows));
    int64_t start = 0;
    for (const auto& [name, rows] : link.parts) {
      LazyTensor part{name, link.shape(rows), whole.type,
                      [whole, start](int64_t first, std::span<float> values) { whole.read(start + first, values); }};
      start += part.size();
      theirs.push_back(link.transposed && !out_by_in ? transposed(std::move(part)) : std::move(part));
    }
  }
  return theirs;
}

}  // namespace flowtrain::hugging_face
