#include "nodes/training/safetensors.h"

#include <cstring>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "nodes/common/checksum.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;

gpu::HostTensor parse_tensor(const std::string& name, const Json& entry, std::string_view data) {
  if (entry.at("dtype") != "F32") throw std::runtime_error("holds " + name + " in another type than F32");
  gpu::HostTensor tensor{.name = name, .shape = entry.at("shape")};
  const uint64_t start = entry.at("data_offsets").at(0);
  const uint64_t end = entry.at("data_offsets").at(1);
  uint64_t bytes = sizeof(float);
  bool sound = start <= end && end <= data.size();
  for (const int64_t extent : tensor.shape)
    sound = sound && extent >= 0 && !__builtin_mul_overflow(bytes, extent, &bytes);
  if (!sound || bytes != end - start) throw std::runtime_error("is damaged: " + name + " does not fit its place");
  tensor.values.resize(bytes / sizeof(float));
  if (bytes > 0) std::memcpy(tensor.values.data(), data.data() + start, bytes);
  return tensor;
}

}  // namespace

std::string safetensors_header(const std::vector<gpu::HostTensor>& tensors) {
  Json index = {{"__metadata__", {{"flowtrain_format", "1"}}}};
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

std::vector<gpu::HostTensor> parse_safetensors(std::string_view content) {
  uint64_t length = 0;
  if (content.size() < sizeof(length)) throw std::runtime_error("is cut short");
  std::memcpy(&length, content.data(), sizeof(length));
  content.remove_prefix(sizeof(length));
  if (length > content.size()) throw std::runtime_error("is cut short");
  try {
    const Json index = Json::parse(content.substr(0, length));
    std::vector<gpu::HostTensor> tensors;
    for (const auto& [name, entry] : index.items()) {
      if (name != "__metadata__") tensors.push_back(parse_tensor(name, entry, content.substr(length)));
    }
    return tensors;
  } catch (const Json::exception& error) {
    throw std::runtime_error(std::string("is damaged: ") + error.what());
  }
}

}  // namespace flowtrain
