#pragma once

// The interface between ops and a device, which the CPU and CUDA back ends implement, and a tensor that owns device
// memory.

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include <vector>
#include "gpu/kernel_list.h"
#include "gpu/tensor.h"

namespace flowtrain::gpu {

/// A device has no room, or a pass needs more than the device's activation budget.
class OutOfMemory : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One device: its memory, and the kernels that a training step and a search are made of.
///
/// Calls take effect in order, but may return before they have: only a download waits for the device. Kernels write
/// to the tensors that they are given, and give the same bits for the same input, device and thread count.
/// One thread at a time may call a back end.
class Backend {
 public:
  /// Device memory. Freeing it waits for the work that uses it. It must not outlive its back end.
  using Memory = std::unique_ptr<void, std::function<void(void*)>>;
  /// Waits for a queued download, and copies it to the given host address.
  using Download = std::function<void(void*)>;

  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// For the log: the device and how it computes.
  virtual std::string description() const = 0;
  /// The type of activations, and of the weights that ops read.
  virtual DType compute_type() const = 0;
  /// The stride that this device's kernels like best for rows of `cols` activations.
  virtual int64_t row_stride(int64_t cols) const = 0;
  /// How many logits to compute for a row. Those past the vocabulary come from the padding of its matrix.
  virtual int64_t logit_columns(int64_t vocabulary) const = 0;
  /// How many rows of logits to hold at once.
  virtual int64_t logit_rows(int64_t vocabulary) const = 0;
  /// How many bytes activations may take.
  virtual int64_t activation_budget() const = 0;
  /// Whether the host may read through its tensors, and every call is done when it returns.
  virtual bool uses_host_memory() const { return false; }

  /// What `allocate` has given and not got back, and what the device has left.
  virtual int64_t held_bytes() const = 0;
  virtual int64_t free_bytes() const = 0;
  /// The floating-point operations of all calls to `matmul` so far.
  virtual double product_flops() const = 0;
  /// Notes the time at which the device gets to this point in the order.
  virtual void stamp() = 0;
  /// Waits for the stamps since the last call, and gives the seconds from each to the next.
  virtual std::vector<double> take_laps() = 0;

  /// Allocates device memory that is aligned to `alignment` and has any content. Throws OutOfMemory.
  virtual Memory allocate(int64_t bytes) = 0;
  /// `host` holds dense rows of the tensor's type, and is free again on return.
  virtual void upload(const Tensor& to, const void* host) = 0;
  /// Queues a copy of the tensor as it stands at this point in the order, as dense rows.
  virtual Download download_later(const Tensor& from) = 0;
  void download(void* host, const Tensor& from) { download_later(from)(host); }
  virtual void zero(const Tensor& tensor) = 0;
  /// Copies f32 values into a tensor of the compute type, or of f32.
  virtual void convert(const Tensor& to, const Tensor& from) = 0;

  /// The type in which weights that do not change are best kept packed, or none if that gains this device nothing.
  virtual std::optional<DType> packed_type() const { return std::nullopt; }
  /// How many elements `pack` makes of a right operand. 0 where this device gains nothing by it.
  virtual int64_t packed_size(int64_t /*depth*/, int64_t /*cols*/, DType /*type*/) const { return 0; }
  /// Lays out the right operand of `product`, which many products will share, in its `packed_b`. To pack in i8, it must
  /// be transposed. To pack in f32, it must be f32.
  virtual void pack(const MatmulArgs& /*product*/) {}
  virtual void matmul(const MatmulArgs& args) = 0;
  virtual void embed(const EmbedArgs& args) = 0;
  virtual void attention(const AttentionArgs& args) = 0;
  virtual void attention_backward(const AttentionBackwardArgs& args) = 0;

#define FLOWTRAIN_DECLARE(name, Args, ...) virtual void name(const Args& args) = 0;
  FLOWTRAIN_KERNELS(FLOWTRAIN_DECLARE)
#undef FLOWTRAIN_DECLARE
};

/// A dense tensor that owns its memory, and starts as zeros.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  DeviceBuffer(Backend& backend, DType type, int64_t elements)
      : memory_(backend.allocate(elements * size_of(type))), tensor_{memory_.get(), type, 1, elements, elements} {
    backend.zero(tensor_);
  }

  /// [1, elements]
  const Tensor& tensor() const { return tensor_; }

 private:
  Backend::Memory memory_;
  Tensor tensor_;
};

}  // namespace flowtrain::gpu
