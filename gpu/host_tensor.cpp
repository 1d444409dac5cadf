#include "gpu/host_tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <stdexcept>

namespace flowtrain::gpu {
namespace {

template <class Named>
const Named& find_named(const std::vector<Named>& tensors, const std::string& name, const std::vector<int64_t>& shape) {
  const auto found = std::ranges::find(tensors, name, &Named::name);
  if (found == tensors.end()) throw std::runtime_error(fmt::format("the tensor {} is missing", name));
  if (found->shape == shape) return *found;
  throw std::runtime_error(fmt::format("the tensor {} is [{}], but the model needs [{}]", name,
                                       fmt::join(found->shape, ", "), fmt::join(shape, ", ")));
}

template <class Pointer>
LazyTensor reader_of(const Pointer& tensor) {
  return {tensor->name, tensor->shape, tensor->type, [tensor](int64_t first, std::span<float> values) {
            std::copy_n(tensor->values.begin() + first, values.size(), values.begin());
          }};
}

}  // namespace

int64_t LazyTensor::size() const { return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()); }

void LazyTensor::for_each_piece(const std::function<void(int64_t, std::span<float>)>& visit) const {
  const int64_t all = size();
  if (all == 0) return;
  const int64_t most = std::max<int64_t>(1, (1 << 19) / cols()) * cols();
  std::vector<float> room(std::min(all, most));
  for (int64_t first = 0; first < all; first += most) {
    const std::span<float> values = std::span(room).first(std::min(most, all - first));
    read(first, values);
    visit(first, values);
  }
}

HostTensor LazyTensor::load() const {
  HostTensor tensor{name, shape, {}, type};
  tensor.values.reserve(size());
  for_each_piece([&](int64_t /*first*/, std::span<float> values) {
    tensor.values.insert(tensor.values.end(), values.begin(), values.end());
  });
  return tensor;
}

LazyTensor lazy(HostTensor tensor) { return reader_of(std::make_shared<const HostTensor>(std::move(tensor))); }

LazySnapshot lazy(Snapshot snapshot) {
  LazySnapshot result{.updates = snapshot.updates};
  for (HostTensor& tensor : snapshot.weights) result.weights.push_back(lazy(std::move(tensor)));
  for (HostTensor& tensor : snapshot.optimizer) result.optimizer.push_back(lazy(std::move(tensor)));
  return result;
}

std::vector<LazyTensor> views_of(const std::vector<HostTensor>& tensors) {
  std::vector<LazyTensor> views;
  views.reserve(tensors.size());
  for (const HostTensor& tensor : tensors) views.push_back(reader_of(&tensor));
  return views;
}

std::vector<HostTensor> load_all(const std::vector<LazyTensor>& tensors) {
  std::vector<HostTensor> loaded(tensors.size());
  std::ranges::transform(tensors, loaded.begin(), &LazyTensor::load);
  return loaded;
}

const HostTensor& find_tensor(const std::vector<HostTensor>& tensors, const std::string& name,
                              const std::vector<int64_t>& shape) {
  return find_named(tensors, name, shape);
}

const LazyTensor& find_tensor(const std::vector<LazyTensor>& tensors, const std::string& name,
                              const std::vector<int64_t>& shape) {
  return find_named(tensors, name, shape);
}

}  // namespace flowtrain::gpu
