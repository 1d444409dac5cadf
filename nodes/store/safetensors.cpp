#include "nodes/store/safetensors.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <stdexcept>

#include "nodes/common/io/checksum.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/text/wording.h"
#include "nodes/common/version.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;

float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

float from_f16(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t rest = (bits & 0x7fffU) << 13;
  if ((bits & 0x7c00) == 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | rest);
  const float magnitude = (bits & 0x7c00) == 0 ? static_cast<float>(bits & 0x3ff) * 0x1p-24F
                                               : std::bit_cast<float>(rest + (uint32_t{127 - 15} << 23));
  return sign != 0 ? -magnitude : magnitude;
}

template <float (*Widen)(uint16_t)>
void widen(std::string_view data, std::vector<float>& values) {
  for (size_t index = 0; index < values.size(); ++index) {
    uint16_t bits = 0;
    std::memcpy(&bits, data.data() + 2 * index, 2);
    values[index] = Widen(bits);
  }
}

gpu::HostTensor parse_tensor(const std::string& name, const Json& entry, std::string_view data) {
  const std::string type = entry.at("dtype");
  if (type != "F32" && type != "BF16" && type != "F16") {
    throw std::runtime_error(fmt::format("holds {} as {}, and only F32, BF16 and F16 can be read", name, type));
  }
  gpu::HostTensor tensor{.name = name, .shape = entry.at("shape")};
  const uint64_t width = type == "F32" ? 4 : 2;
  uint64_t bytes = width;
  bool sound = true;
  for (const int64_t extent : tensor.shape) {
    sound = sound && extent >= 0 && !__builtin_mul_overflow(bytes, extent, &bytes);
  }
  if (!sound || bytes != data.size()) {
    throw std::runtime_error(fmt::format("is damaged: {} is {} of shape {}, which does not fit its place of {}", name,
                                         type, entry["shape"].dump(), counted(data.size(), "byte")));
  }
  tensor.values.resize(bytes / width);
  if (type == "BF16") widen<from_bf16>(data, tensor.values);
  if (type == "F16") widen<from_f16>(data, tensor.values);
  if (type == "F32" && bytes > 0) std::memcpy(tensor.values.data(), data.data(), bytes);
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

std::string header_with(const Json& metadata, const std::vector<gpu::HostTensor>& tensors) {
  Json index = {{"__metadata__", metadata}};
  uint64_t offset = 0;
  for (const gpu::HostTensor& tensor : tensors) {
    const uint64_t end = offset + bytes_of(tensor.values).size();
    index[tensor.name] = {{"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = index.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');  // Readers that map the file want the values aligned.
  return std::string(bytes_of(std::array<uint64_t, 1>{text.size()})) + text;
}

}  // namespace

std::string safetensors_header(const std::vector<gpu::HostTensor>& tensors) {
  return header_with({{"flowtrain_format", "1"}}, tensors);
}

std::string pytorch_safetensors_header(const std::vector<gpu::HostTensor>& tensors) {
  return header_with({{"format", "pt"}}, tensors);
}

std::vector<gpu::HostTensor> parse_safetensors(std::string_view content,
                                               const std::function<bool(const std::string& name)>& skips) {
  if (content.starts_with("version https://git-lfs")) throw std::runtime_error("is only a Git LFS pointer");
  uint64_t length = 0;
  if (content.size() <= sizeof(length)) throw std::runtime_error("is cut short");
  std::memcpy(&length, content.data(), sizeof(length));
  content.remove_prefix(sizeof(length));
  if (content[0] != '{') throw std::runtime_error("is damaged, or not a safetensors file");
  if (length > content.size()) throw std::runtime_error("is cut short, within its header");
  if (length > limits::state_bytes)
    throw std::runtime_error(
        fmt::format("has a header of more than {} MiB, which is the limit", limits::state_bytes >> 20));
  limits::check_json_depth(content.substr(0, length));
  try {
    Json index = Json::parse(content.substr(0, length));
    if (const std::string format = index.value(Json::json_pointer("/__metadata__/flowtrain_format"), "1");
        format != "1")
      throw LaterFormat(format, 1);
    index.erase("__metadata__");
    content.remove_prefix(length);
    check_places(index, content.size());
    std::vector<gpu::HostTensor> tensors;
    for (const auto& [name, entry] : index.items()) {
      if (skips && skips(name)) continue;
      const uint64_t start = entry["data_offsets"][0];
      const uint64_t end = entry["data_offsets"][1];
      tensors.push_back(parse_tensor(name, entry, content.substr(start, end - start)));
    }
    return tensors;
  } catch (const Json::exception& error) {
    throw std::runtime_error(std::string("is damaged: ") + error.what());
  }
}

}  // namespace flowtrain
