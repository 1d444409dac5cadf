#include "nodes/store/safetensors.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <stdexcept>

#include "gpu/narrow.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/text/wording.h"
#include "nodes/common/version.h"
#include "nodes/store/mapped_weights.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;

using gpu::DType;

/// Fills `bytes` from this offset in a file.
using ReadAt = std::function<void(uint64_t offset, std::span<char> bytes)>;
using SharedFile = std::shared_ptr<const File>;

void read_values(const ReadAt& read_at, DType type, uint64_t offset, std::span<float> values) {
  if (type == DType::f32) return read_at(offset, {reinterpret_cast<char*>(values.data()), values.size_bytes()});
  std::vector<uint16_t> halves(values.size());
  read_at(offset, {reinterpret_cast<char*>(halves.data()), 2 * halves.size()});
  if (type == DType::f16) {
    std::ranges::transform(halves, values.begin(), [](uint16_t half) { return gpu::from_f16(half); });
    return;
  }
#pragma omp simd
  for (size_t i = 0; i < values.size(); ++i) values[i] = gpu::from_bf16(halves[i]);
}

/// The tensor's values are the `size` bytes from `offset` on. `source` is the file that `read_at` reads, if any.
gpu::LazyTensor open_tensor(const std::string& name, const Json& entry, const ReadAt& read_at, const SharedFile& source,
                            uint64_t offset, uint64_t size) {
  const std::string type = entry.at("dtype");
  if (type != "F32" && type != "BF16" && type != "F16") {
    throw std::runtime_error(fmt::format("holds {} as {}, and only F32, BF16 and F16 can be read", name, type));
  }
  const DType stored = type == "F32" ? DType::f32 : type == "BF16" ? DType::bf16 : DType::f16;
  gpu::LazyTensor tensor{.name = name, .shape = entry.at("shape"), .type = stored};
  const uint64_t width = size_of(stored);
  uint64_t bytes = width;
  bool sound = true;
  for (const int64_t extent : tensor.shape) {
    sound = sound && extent >= 0 && !__builtin_mul_overflow(bytes, extent, &bytes);
  }
  if (!sound || bytes != size) {
    throw std::runtime_error(fmt::format("is damaged: {} is {} of shape {}, which does not fit its place of {}", name,
                                         type, entry["shape"].dump(), counted(size, "byte")));
  }
  tensor.read = [=](int64_t first, std::span<float> values) {
    read_values(read_at, stored, offset + first * width, values);
  };
  if (source) tensor.read = ReadFromFile{std::move(tensor.read), source, offset, stored};
  return tensor;
}

/// The tensors must lie end to end, so that together they cannot claim more memory than the file accounts for.
void check_places(const Json& index, uint64_t size) {
  std::vector<std::tuple<uint64_t, uint64_t, std::string>> places;
  for (const auto& [name, entry] : index.items()) {
    places.emplace_back(entry.at("data_offsets").at(0), entry.at("data_offsets").at(1), name);
  }
  std::ranges::sort(places);
  uint64_t reached = 0;
  for (const auto& [start, end, name] : places) {
    if (start != reached || end < start) throw std::runtime_error("is damaged: " + name + " does not fit its place");
    reached = end;
  }
  if (reached == size) return;
  throw std::runtime_error(fmt::format("is {}: its header lists {} of tensors, and {} follow",
                                       reached > size ? "cut short" : "damaged", counted(reached, "byte"),
                                       grouped(size)));
}

SafetensorsFile open_with(const ReadAt& read_at, uint64_t size, const SkipTensor& skips = {},
                          const SharedFile& source = {}) try {
  std::string text(std::min<uint64_t>(size, 32), '\0');
  read_at(0, text);
  if (text.starts_with("version https://git-lfs")) throw std::runtime_error("is only a Git LFS pointer");
  uint64_t length = 0;
  if (size <= sizeof(length)) throw std::runtime_error("is cut short");
  std::memcpy(&length, text.data(), sizeof(length));
  if (text[sizeof(length)] != '{') throw std::runtime_error("is damaged, or not a safetensors file");
  if (length > size - sizeof(length)) throw std::runtime_error("is cut short, within its header");
  if (length > limits::state_bytes)
    throw std::runtime_error(
        fmt::format("has a header of more than {} MiB, which is the limit", limits::state_bytes >> 20));
  text.resize(length);
  read_at(sizeof(length), text);
  limits::check_json_depth(text);

  Json index = Json::parse(text);
  if (const std::string format = index.value(Json::json_pointer("/__metadata__/flowtrain_format"), "1"); format != "1")
    throw LaterFormat(format, 1);
  SafetensorsFile file;
  for (const auto& [key, value] : index["__metadata__"].items()) {
    if (value.is_string()) file.metadata[key] = value;
  }
  index.erase("__metadata__");
  const uint64_t data = sizeof(length) + length;
  check_places(index, size - data);
  for (const auto& [name, entry] : index.items()) {
    if (skips && skips(name)) continue;
    const uint64_t start = entry["data_offsets"][0];
    const uint64_t end = entry["data_offsets"][1];
    file.tensors.push_back(open_tensor(name, entry, read_at, source, data + start, end - start));
  }
  return file;
} catch (const Json::exception& error) {
  throw std::runtime_error(std::string("is damaged: ") + error.what());
}

}  // namespace

std::string safetensors_header(const std::vector<gpu::LazyTensor>& tensors, const Metadata& metadata) {
  Json index = {{"__metadata__", metadata}};
  uint64_t offset = 0;
  for (const gpu::LazyTensor& tensor : tensors) {
    const uint64_t end = offset + tensor.size() * size_of(tensor.type);
    const char* type = tensor.type == DType::f32 ? "F32" : tensor.type == DType::bf16 ? "BF16" : "F16";
    index[tensor.name] = {{"dtype", type}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = index.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');  // Readers that map the file want the values aligned.
  return std::string(bytes_of(std::array<uint64_t, 1>{text.size()})) + text;
}

void emit_values(const gpu::LazyTensor& tensor, const Emit& emit) {
  const bool bf16 = tensor.type == DType::bf16;
  const uint16_t infinity = bf16 ? 0x7f80 : 0x7c00;
  std::vector<uint16_t> halves;
  tensor.for_each_piece([&](int64_t /*first*/, std::span<float> values) {
    if (tensor.type == DType::f32) return emit(bytes_of(values));
    halves.resize(values.size());
    std::ranges::transform(values, halves.begin(),
                           [&](float value) { return bf16 ? gpu::to_bf16(value) : gpu::to_f16(value); });
    if (std::ranges::any_of(halves, [&](uint16_t half) { return (half & infinity) == infinity; })) {
      throw std::runtime_error(fmt::format("{} has a value that is too large for {}.\n  Choose a wider --dtype.",
                                           tensor.name, bf16 ? "bf16" : "f16"));
    }
    emit(bytes_of(halves));
  });
}

Content safetensors_content(std::vector<gpu::LazyTensor> tensors, Metadata metadata) {
  return [tensors = std::move(tensors), metadata = std::move(metadata)](const Emit& emit) {
    emit(safetensors_header(tensors, metadata));
    for (const gpu::LazyTensor& tensor : tensors) emit_values(tensor, emit);
  };
}

SafetensorsFile open_safetensors(const Path& path, const SkipTensor& skips) {
  const auto file = std::make_shared<const File>(path, File::Mode::read);
  const auto read_at = [file, path](uint64_t offset, std::span<char> bytes) {
    if (file->read_at(offset, bytes) < bytes.size())
      throw std::runtime_error(path.string() + " was cut short while it was read.\n  Copy or download it again.");
  };
  return open_with(read_at, file->size(), skips, file);
}

std::vector<gpu::HostTensor> parse_safetensors(std::string_view content) {
  const auto read_at = [content](uint64_t offset, std::span<char> bytes) {
    content.copy(bytes.data(), bytes.size(), offset);
  };
  return gpu::load_all(open_with(read_at, content.size()).tensors);
}

}  // namespace flowtrain
