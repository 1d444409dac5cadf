#include "nodes/formats/gguf/writer.h"

#include <cmath>
#include <ranges>

#include "gpu/narrow.h"
#include "nodes/common/io/checksum.h"
#include "nodes/store/safetensors.h"

namespace flowtrain::gguf {
namespace {

constexpr int64_t data_alignment = 32;

template <class Value>
constexpr uint32_t type_number() {
  if constexpr (std::is_same_v<Value, uint32_t>) return 4;
  if constexpr (std::is_same_v<Value, int32_t>) return 5;
  if constexpr (std::is_same_v<Value, float>) return 6;
  if constexpr (std::is_same_v<Value, bool>) return 7;
  return std::is_same_v<Value, std::string> ? 8 : 9;
}

template <class Number>
  requires std::is_arithmetic_v<Number>
void append(std::string& out, Number number) {
  out += bytes_of(std::array{number});
}

void append(std::string& out, const std::string& text) {
  append(out, uint64_t{text.size()});
  out += text;
}

template <class Item>
void append(std::string& out, const std::vector<Item>& items) {
  append(out, type_number<Item>());
  append(out, uint64_t{items.size()});
  for (const Item& item : items) append(out, item);
}

uint32_t tensor_type_number(gpu::DType type) {
  switch (type) {
    case gpu::DType::f16: return 1;
    case gpu::DType::i8: return 8;
    case gpu::DType::bf16: return 30;
    default: return 0;
  }
}

int64_t stored_bytes(const gpu::LazyTensor& tensor) {
  return tensor.type == gpu::DType::i8 ? tensor.size() / Writer::block * (Writer::block + 2)
                                       : tensor.size() * size_of(tensor.type);
}

std::string padding_after(int64_t bytes) {
  std::string zeros(gpu::round_up(bytes, data_alignment) - bytes, '\0');
  return zeros;
}

/// Each block is its scale in f16, and then its values as multiples of that, from -127 to 127.
void emit_q8(const gpu::LazyTensor& tensor, const Emit& emit) {
  tensor.for_each_piece([&](int64_t /*first*/, std::span<float> values) {
    std::string bytes;
    for (; !values.empty(); values = values.subspan(Writer::block)) {
      float largest = 0;
      for (const float value : values.first(Writer::block)) largest = std::max(largest, std::abs(value));
      const float scale = largest / 127;
      if (scale > 65504)
        throw std::runtime_error(tensor.name + " has a value that is too large for int8.\n  Choose a wider --dtype.");
      append(bytes, gpu::to_f16(scale));
      const float inverse = scale > 1e-30F ? 1 / scale : 0;
      for (const float value : values.first(Writer::block)) bytes += static_cast<char>(std::lround(value * inverse));
    }
    emit(bytes);
  });
}

}  // namespace

template <class Value>
void Writer::set(const std::string& key, const Value& value) {
  append(settings_, key);
  append(settings_, type_number<Value>());
  append(settings_, value);
  ++setting_count_;
}

template void Writer::set(const std::string&, const bool&);
template void Writer::set(const std::string&, const uint32_t&);
template void Writer::set(const std::string&, const float&);
template void Writer::set(const std::string&, const std::string&);
template void Writer::set(const std::string&, const std::vector<int32_t>&);
template void Writer::set(const std::string&, const std::vector<float>&);
template void Writer::set(const std::string&, const std::vector<std::string>&);

ExportedFile Writer::file(std::string name) const {
  std::string head = "GGUF";
  append(head, uint32_t{3});
  append(head, uint64_t{tensors_.size()});
  append(head, setting_count_);
  head += settings_;
  int64_t offset = 0;
  for (const gpu::LazyTensor& tensor : tensors_) {
    append(head, tensor.name);
    append(head, static_cast<uint32_t>(tensor.shape.size()));
    for (const int64_t extent : std::views::reverse(tensor.shape)) append(head, extent);
    append(head, tensor_type_number(tensor.type));
    append(head, std::exchange(offset, offset + gpu::round_up(stored_bytes(tensor), data_alignment)));
  }
  head += padding_after(std::ssize(head));
  const auto values = [tensors = tensors_](const Emit& emit) {
    for (const gpu::LazyTensor& tensor : tensors) {
      (tensor.type == gpu::DType::i8 ? emit_q8 : emit_values)(tensor, emit);
      emit(padding_after(stored_bytes(tensor)));
    }
  };
  return {std::move(name), std::move(head), values};
}

}  // namespace flowtrain::gguf
