#pragma once

// Large tables and buffers take their memory from here, and not from the heap.

#include <cstddef>
#include <utility>

namespace flowtrain {

/// Zeroed memory straight from the system. It counts only once it is touched, and all of it goes back when this goes,
/// which is what keeps large tables inside the budget.
class Pages {
 public:
  Pages() = default;
  /// Throws std::bad_alloc if the system refuses the memory.
  explicit Pages(size_t bytes);
  Pages(Pages&& other) noexcept : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Pages& operator=(Pages other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Pages();

  template <class T = char>
  T* data() const {
    return static_cast<T*>(data_);
  }
  size_t size() const { return size_; }

  /// Gives back the whole pages among the first `bytes`, which then read as zeros.
  void forget(size_t bytes);

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace flowtrain
