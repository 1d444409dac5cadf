#pragma once

// Ops take their activations and gradients from this allocator.

#include <optional>
#include <span>
#include <vector>

#include "gpu/backend.h"

namespace flowtrain::gpu {

/// The memory of one forward and backward pass. It grows to the largest pass that it has seen, so once the worst
/// batch has been tried, no step allocates. Not thread-safe.
class Arena {
 public:
  explicit Arena(Backend& backend) : Arena(backend, backend.activation_budget()) {}
  Arena(Backend& backend, int64_t budget) : backend_(backend), budget_(budget) {}

  /// A tensor with any content, valid until `recycle` or `reset`. Throws OutOfMemory.
  Tensor take(DType type, int64_t rows, int64_t cols);
  /// Lets a later `take` reuse a tensor, exactly as `take` gave it.
  void recycle(const Tensor& tensor);
  /// Begins to note what is taken, for `release`. Marks do not nest.
  void mark() { marked_.emplace(); }
  /// Recycles all that was taken since `mark` and is still held, apart from `kept`.
  void release(std::span<const Tensor> kept);
  /// Ends a pass.
  void reset();
  /// Ends a pass and frees everything.
  void clear();
  /// Ends a pass, and leaves the arena holding exactly `bytes`.
  void resize(int64_t bytes);

  void set_budget(int64_t bytes) { budget_ = bytes; }
  int64_t capacity() const { return capacity_; }

 private:
  Tensor find_room(DType type, int64_t rows, int64_t cols);

  Backend& backend_;
  int64_t budget_;
  Backend::Memory block_;
  int64_t capacity_ = 0;
  int64_t used_ = 0;                       // The bytes that this pass has taken, in the block and past it.
  std::vector<Backend::Memory> overflow_;  // What this pass took past the block.
  std::vector<Tensor> recycled_;
  std::optional<std::vector<Tensor>> marked_;
};

}  // namespace flowtrain::gpu
