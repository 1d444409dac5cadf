#include "nodes/vocabulary/jinja/access.h"

#include <fmt/core.h>

#include <algorithm>

#include "nodes/vocabulary/jinja/builtins.h"
#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/operators.h"
#include "nodes/vocabulary/jinja/strings.h"
#include "nodes/vocabulary/jinja/template.h"

namespace flowtrain::jinja {
namespace {

bool is_indexed(const Value& value) {
  return value.is_string() || value.kind() == Kind::list || value.kind() == Kind::tuple || value.kind() == Kind::range;
}

/// Whether Python has an attribute of this name that is neither supported here nor hidden by the sandbox.
bool is_unsupported_attribute(const Value& object, std::string_view name) {
  if (object.is_string()) return is_unsupported_method(name);
  if (object.is_number()) return is_among(name, "real imag numerator denominator conjugate is_integer bit_length");
  switch (object.kind()) {
    case Kind::dict: return name == "fromkeys";
    case Kind::range: return is_among(name, "start stop step count index");
    case Kind::loop:
    case Kind::macro:
    case Kind::function: return true;
    default: return false;
  }
}

/// The attribute that Python would find on the object itself, or undefined.
Value own_attribute(const Value& object, const Value& name) {
  if (object.kind() == Kind::attributes) return Namespace::of(object).get(name);
  if (find_method(object.kind(), name.text())) return Value::sequence(Kind::method, {object, name});
  if (is_unsupported_attribute(object, name.text())) {
    refuse(fmt::format("taking `{}` from {} in this way", name.text(), describe(object)));
  }
  return Value::missing(name);
}

void check_defined(const Value& object, const Value& key) {
  if (object.is_defined()) return;
  const std::string what = key.is_string() ? fmt::format("`{}`", key.text()) : "an item";
  throw Rejected(fmt::format("cannot take {} from {}", what, describe(object)));
}

/// The places that a slice takes.
struct Stride {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;
};

Stride stride_of(int64_t size, const Value& start, const Value& stop, const Value& by) {
  const int64_t step = by.is_none() ? 1 : std::clamp(whole_of(by), -size - 1, size + 1);
  if (step == 0) throw Rejected("the step of a slice is zero");
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto place = [&](const Value& bound, int64_t otherwise) {
    if (bound.is_none()) return otherwise;
    const int64_t index = whole_of(bound);
    return std::clamp(index < 0 ? index + size : index, lowest, highest);
  };
  const int64_t first = place(start, step > 0 ? lowest : highest);
  const int64_t last = place(stop, step > 0 ? highest : lowest);
  return {first, step, std::max<int64_t>(0, (last - first + step + (step > 0 ? -1 : 1)) / step)};
}

Value slice_text(const Value& string, const Stride& stride) {
  std::string_view text = string.text();
  std::string result;
  if (stride.step == 1) {
    text = skip_characters(text, stride.first);
    result = text.substr(0, text.size() - skip_characters(text, stride.count).size());
  } else {
    Budget::spend(text.size() / 4);
    const bool forward = stride.step > 0;
    const std::string_view tail = skip_characters(text, forward ? stride.first : stride.first + 1);
    text = forward ? tail : text.substr(0, text.size() - tail.size());
    for (int64_t i = 0; i < stride.count * std::abs(stride.step) && !text.empty(); ++i) {
      const std::string_view character = forward ? take_first(text) : take_last(text);
      if (i % stride.step == 0) result += character;
    }
  }
  return Value(std::move(result)).with_markup(string.is_markup());
}

}  // namespace

Namespace& Namespace::of(const Value& handle) { return *static_cast<Namespace*>(const_cast<void*>(handle.address())); }

size_t Namespace::place_of(const Value& name) const {
  const std::string_view text = name.text();
  Budget::spend(entries_.size() * (8 + text.size()) / bytes_per_step);
  return std::ranges::find(entries_, text, [](const auto& entry) { return entry.first.text(); }) - entries_.begin();
}

Value Namespace::get(const Value& name) const {
  const size_t place = place_of(name);
  return place < entries_.size() ? entries_[place].second : Value::missing(name);
}

void Namespace::set(const Value& name, Value value) {
  if (text_of(name).starts_with('_')) throw Rejected("the name of an attribute of a namespace cannot begin with `_`");
  const size_t place = place_of(name);
  if (place == entries_.size()) {
    Budget::keep(2 * sizeof(entries_[0]));
    entries_.emplace_back(name, Value());
  }
  entries_[place].second = std::move(value);
}

Value get_attribute(const Value& object, const Value& name) {
  check_defined(object, name);
  Value own = own_attribute(object, name);
  if (own.is_defined() || object.kind() != Kind::dict) return own;
  // The sandbox hides the methods that would change a dict, and they hide the items of the same names.
  const Value* item = object.find(name.text());
  return item && !is_among(name.text(), "clear pop popitem setdefault update") ? *item : own;
}

Value get_item(const Value& object, const Value& key) {
  check_defined(object, key);
  if (object.kind() == Kind::dict && key.kind() != Kind::list && key.kind() != Kind::dict) {
    if (const Value* item = find_key(object, key)) return *item;
  }
  if (key.is_string()) return own_attribute(object, key);
  if (!key.is_whole() || !is_indexed(object)) return {};
  const auto size = static_cast<int64_t>(length_of(object));
  const int64_t index = key.integer() < 0 ? key.integer() + size : key.integer();
  if (index < 0 || index >= size) return {};
  return object.is_string() ? slice_text(object, {index, 1, 1}) : object.items()[index];
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!is_indexed(object)) reject_type("a string or a list to slice", object);
  const Stride stride = stride_of(static_cast<int64_t>(length_of(object)), start, stop, step);
  if (object.is_string()) return slice_text(object, stride);
  std::vector<Value> items;
  items.reserve(stride.count);
  for (int64_t i = 0; i < stride.count; ++i) items.push_back(object.items()[stride.first + i * stride.step]);
  return Value::sequence(object.kind(), std::move(items));
}

}  // namespace flowtrain::jinja
