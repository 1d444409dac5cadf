#pragma once

// These limits bound the time, memory and stack that any template can take. To pass one is a TemplateError.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace flowtrain::jinja {

constexpr size_t most_source_bytes = size_t{1} << 20;
constexpr int most_source_depth = 64;        ///< Tags and brackets, one inside another.
constexpr int most_expression_height = 256;  ///< Operators and filters, each of which takes another's result.
constexpr int most_call_depth = 64;          ///< Macros that have been called and have not returned.
constexpr int most_evaluation_depth = 600;   ///< Tags and operators in progress, over all of those calls.
constexpr int most_json_depth = 64;
constexpr int most_value_depth = 128;
constexpr size_t most_string_bytes = size_t{64} << 20;  ///< This bounds the output too.
constexpr size_t most_items = size_t{1} << 20;          ///< The length of a list or a dict.
constexpr size_t most_live_bytes = size_t{256} << 20;   ///< All the values that one rendering has made and still holds.

/// A rendering may take `base_steps`, and `steps_per_input_byte` for each byte of its variables' `Value::weight`.
/// A step is about the work of one operator, of one item of a list, or of copying `bytes_per_step` bytes.
constexpr uint64_t base_steps = 2'000'000;
constexpr uint64_t steps_per_input_byte = 256;
constexpr size_t bytes_per_step = 32;

/// Counts the steps and the memory of the rendering on this thread, for as long as it exists.
class Budget {
 public:
  explicit Budget(uint64_t input_bytes);
  ~Budget() { current = nullptr; }
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  /// Takes steps from this thread's budget. Outside a rendering it does nothing.
  static void spend(uint64_t steps) {
    if (!current) return;
    current->spent_ += steps;
    if (current->spent_ > current->allowed_) current->run_out();
  }
  static void spend_on(std::string_view text) { spend(1 + text.size() / bytes_per_step); }
  /// Counts memory that is held until the rendering ends.
  static void keep(size_t bytes);

 private:
  friend class Reservation;
  [[noreturn]] void run_out() const;

  static inline thread_local Budget* current = nullptr;
  uint64_t allowed_;
  uint64_t spent_ = 0;
  size_t live_bytes_ = 0;
};

/// Counts memory against this thread's budget, if it has one, and must then be destroyed before that budget.
class Reservation {
 public:
  explicit Reservation(size_t bytes) : budget_(Budget::current), bytes_(bytes) { Budget::keep(bytes); }
  ~Reservation() {
    if (budget_) budget_->live_bytes_ -= bytes_;
  }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

 private:
  Budget* budget_;
  size_t bytes_;
};

/// Throws a TemplateError such as "more than 64 nested calls".
[[noreturn]] void exceed(uint64_t limit, std::string_view what);

/// Throws a TemplateError which says that `what` is not supported.
[[noreturn]] void refuse(std::string_view what);

/// Adds one level to a depth for as long as it exists.
class Nesting {
 public:
  Nesting(int& depth, int limit, const char* what) : depth_(depth) {
    if (depth >= limit) exceed(limit, what);
    ++depth_;
  }
  ~Nesting() { --depth_; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

 private:
  int& depth_;
};

inline void check_string_size(size_t bytes) {
  if (bytes > most_string_bytes) exceed(most_string_bytes, "bytes in a string or in the output");
}

inline void check_item_count(size_t items) {
  if (items > most_items) exceed(most_items, "items in a list or a dict");
}

/// Appends to a string within the limits.
inline void append(std::string& text, std::string_view more) {
  Budget::spend_on(more);
  check_string_size(text.size() + more.size());
  text += more;
}

}  // namespace flowtrain::jinja
