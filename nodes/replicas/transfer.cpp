#include "nodes/replicas/transfer.h"

#include <cstring>

#include "nodes/common/io/checksum.h"

namespace flowtrain {
namespace {

/// What rank 0 asks of the others. A span with no element says that it has finished.
struct PieceRequest {
  size_t tensor = 0;
  gpu::Span span;
};

/// Returns the parts that these replicas hold of a piece, each as a span and then its values.
std::string own_parts(std::span<gpu::Replica* const> replicas, const gpu::StateTensor& tensor, const gpu::Span& span) {
  std::string bytes;
  for (const gpu::Replica* replica : replicas) {
    replica->optimizer().read(tensor, span, [&](int64_t first, std::span<const float> values) {
      bytes.append(bytes_of(std::array{first, std::ssize(values)})).append(bytes_of(values));
    });
  }
  return bytes;
}

/// Copies the parts that `own_parts` gave into `values`, which begin at the element `first`.
void place_parts(std::string_view bytes, int64_t first, std::span<float> values) {
  for (gpu::Span part; !bytes.empty(); bytes.remove_prefix(sizeof(part) + part.count * sizeof(float))) {
    std::memcpy(&part, bytes.data(), sizeof(part));
    std::memcpy(&values[part.first - first], bytes.data() + sizeof(part), part.count * sizeof(float));
  }
}

}  // namespace

std::vector<gpu::LazyTensor> broadcast_tensors(gpu::Machines& machines, std::vector<gpu::LazyTensor> tensors) {
  size_t count = tensors.size();
  machines.share_value(count);
  tensors.resize(count);
  for (gpu::LazyTensor& tensor : tensors) {
    machines.share(tensor.name);
    machines.share(tensor.shape);
    tensor.read = [&machines, read = tensor.read](int64_t first, std::span<float> values) {
      if (machines.leads()) read(first, values);
      machines.broadcast({reinterpret_cast<char*>(values.data()), values.size_bytes()});
    };
  }
  return tensors;
}

void lend_snapshot(gpu::Machines& machines, std::span<gpu::Replica* const> replicas,
                   const std::function<void(gpu::LazySnapshot)>& use) {
  const std::vector<gpu::StateTensor> tensors = replicas.front()->optimizer().tensors();
  // It gives the ranks' parts on rank 0, and none once that has finished.
  const auto fetch = [&](PieceRequest request) -> std::optional<std::vector<std::string>> {
    machines.share_value(request);
    if (request.span.count == 0) return std::nullopt;
    return machines.collect(own_parts(replicas, tensors.at(request.tensor), request.span));
  };
  if (!machines.leads()) {
    while (fetch({})) continue;
    return;
  }
  gpu::LazySnapshot snapshot{.updates = replicas.front()->optimizer().updates()};
  for (size_t index = 0; index < tensors.size(); ++index) {
    const auto read = [&fetch, index](int64_t first, std::span<float> values) {
      const std::vector<std::string> all =
          fetch({index, {first, std::ssize(values)}}).value_or(std::vector<std::string>());
      for (const std::string& parts : all) place_parts(parts, first, values);
    };
    const gpu::StateTensor& tensor = tensors[index];
    (tensor.is_weight ? snapshot.weights : snapshot.optimizer)
        .push_back({tensor.name, tensor.shape, tensor.type, read});
  }
  use(std::move(snapshot));
  fetch({});
}

}  // namespace flowtrain
