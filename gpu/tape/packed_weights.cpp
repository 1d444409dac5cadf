#include "gpu/tape/packed_weights.h"

namespace flowtrain::gpu {

MatmulArgs PackedWeights::use(MatmulArgs product, const Parameter& weight) {
  const std::optional<DType> type = backend_.packed_type();
  if (!type || weight.role == Parameter::Role::adapter) return product;
  // Few rows read the weights where they lie, and many rows make packing a small part of their work. The choice goes by
  // the shapes alone, since it decides the rounding.
  const int64_t rows = product.a.rows;
  if (*type == DType::f32 && (product.b.type != DType::f32 || rows <= 8 || rows > 1024)) return product;
  // Past this depth, a sum in 32 bits could overflow.
  if (*type == DType::i8 && weight.cols > INT32_MAX / (127 * 127)) return product;
  if (const auto known = copies_.find(&weight); known != copies_.end()) {
    product.packed_b = known->second.values;
    return product;
  }
  const int64_t size = backend_.packed_size(weight.cols, product.b.rows, *type);
  if (*type == DType::f32 && bytes_ + size * size_of(*type) > budget_) return product;
  Backend::Memory memory = backend_.allocate(size * size_of(*type));
  product.packed_b = {memory.get(), *type, 1, size, size};
  backend_.pack(product);
  bytes_ += product.packed_b.bytes();
  copies_[&weight] = {std::move(memory), product.packed_b};
  return product;
}

void PackedWeights::clear() {
  copies_.clear();
  bytes_ = 0;
}

}  // namespace flowtrain::gpu
