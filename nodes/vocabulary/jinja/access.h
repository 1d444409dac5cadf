#pragma once

// These functions take the attributes, items and slices of values, as Jinja's sandbox does.

#include <vector>

#include "nodes/vocabulary/jinja/value.h"

namespace flowtrain::jinja {

/// The contents of a namespace. The evaluator owns each one until the rendering ends, and values only point at it, so
/// that a namespace can hold itself and still be freed.
class Namespace {
 public:
  /// The namespace that a value of the kind `attributes` points at.
  static Namespace& of(const Value& handle);

  Value get(const Value& name) const;
  void set(const Value& name, Value value);

 private:
  size_t place_of(const Value& name) const;

  std::vector<std::pair<Value, Value>> entries_;
};

/// Gives `object.name`, which is a method if there is one of that name, and otherwise an item or undefined.
Value get_attribute(const Value& object, const Value& name);

/// Gives `object[key]`, which is an item if there is one, and otherwise a method or undefined.
Value get_item(const Value& object, const Value& key);

/// Gives `object[start:stop:step]`. A part that was left out is none.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace flowtrain::jinja
