#pragma once

// The values that a template takes and computes. They behave as Python's do.

#include <concepts>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace flowtrain::jinja {

/// The kinds after `dict` arise only inside a rendering.
enum class Kind : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  list,
  dict,
  tuple,
  range,
  view,        ///< What a dict's keys(), values() and items() give.
  generator,   ///< What filters such as `map` give. It is always true, has no length, and can be read once.
  method,      ///< Its two items are the object and the method's name.
  attributes,  ///< What namespace() gives. This kind and those below are handles, which the evaluator interprets.
  loop,
  macro,
  function,
};

/// An immutable value. Copies share their contents, and any number of threads may read them. Strings should be UTF-8.
/// What makes a string, a list or a dict throws TemplateError if that passes a limit of size or depth.
class Value {
 public:
  /// Makes an undefined value.
  Value() = default;
  Value(bool truth) : kind_(Kind::boolean), integer_(truth) {}
  template <std::integral Whole>
  Value(Whole number) : kind_(Kind::integer), integer_(static_cast<int64_t>(number)) {}
  explicit Value(double number);
  Value(std::string text);
  Value(const char* text) : Value(std::string(text)) {}
  explicit Value(std::string_view text) : Value(std::string(text)) {}

  static Value none() { return handle(Kind::none, 0); }
  static Value list(std::vector<Value> items) { return sequence(Kind::list, std::move(items)); }
  /// A key that is repeated keeps its first place and takes its last value.
  static Value dict(std::vector<std::pair<std::string, Value>> entries);

  /// Makes a list, a tuple, a range, a view, a generator or a method.
  static Value sequence(Kind kind, std::vector<Value> items);
  /// Makes a dict from keys that all differ, and as many values.
  static Value mapping(std::vector<Value> keys, std::vector<Value> values);
  /// Makes an undefined value whose `text` is `name`, if that is a string.
  static Value missing(const Value& name);
  /// Makes a value that holds a number and an address, and owns nothing.
  static Value handle(Kind kind, int64_t number, const void* address = nullptr);

  Kind kind() const { return kind_; }
  bool is_defined() const { return kind_ != Kind::undefined; }
  bool is_none() const { return kind_ == Kind::none; }
  bool is_string() const { return kind_ == Kind::string; }
  /// Whether it is an integer or a boolean, which Python takes for one.
  bool is_whole() const { return kind_ == Kind::integer || kind_ == Kind::boolean; }
  bool is_number() const { return is_whole() || kind_ == Kind::real; }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  /// Whether it is a string that has been through the `safe` filter, so that `+` escapes its other operand as HTML.
  bool is_markup() const { return is_string() && integer_ != 0; }

  /// The number of an integer, a boolean or a handle.
  int64_t integer() const { return integer_; }
  /// The number of a value that `is_number`.
  double real() const;
  /// The bytes of a string, or the name of an undefined value. Empty for the other kinds.
  std::string_view text() const;
  /// The items of a sequence, or the keys of a dict. Empty for the other kinds.
  std::span<const Value> items() const;
  /// The values of a dict, in the order of its keys.
  std::span<const Value> values() const;
  /// A dict's value for the key, or null.
  const Value* find(std::string_view key) const;
  const void* address() const { return contents_.get(); }
  /// About how many bytes the value would take if it shared nothing.
  uint64_t weight() const;

  /// A copy of a string with `is_markup` set as given.
  Value with_markup(bool markup) const;
  /// A copy that does not own its contents, so that threads do not contend for their count of owners.
  Value borrowed() const { return handle(kind_, integer_, address()); }
  /// Marks a generator as read, and returns whether it had been read before.
  bool mark_read() const;

 private:
  struct Text;
  struct Container;
  static Value contain(Kind kind, std::vector<Value> items, std::vector<Value> values);
  const Container* container() const;

  Kind kind_ = Kind::undefined;
  int64_t integer_ = 0;  ///< For a real number, its bits.
  std::shared_ptr<const void> contents_;
};

inline Value Value::handle(Kind kind, int64_t number, const void* address) {
  Value value;
  value.kind_ = kind;
  value.integer_ = number;
  value.contents_ = std::shared_ptr<const void>(std::shared_ptr<const void>(), address);
  return value;
}

/// Reads JSON, and keeps the order of each object's keys. Throws std::invalid_argument for bad syntax, an integer that
/// does not fit in 64 bits with a sign, nesting past `most_json_depth`, or a size past the limits of a Value.
Value parse_json(std::string_view json);

}  // namespace flowtrain::jinja
