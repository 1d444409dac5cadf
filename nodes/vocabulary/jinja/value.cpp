#include "nodes/vocabulary/jinja/value.h"

#include <algorithm>
#include <bit>
#include <map>

#include "nodes/vocabulary/jinja/limits.h"

namespace flowtrain::jinja {
namespace {

/// About what the allocator and the count of owners add to the contents of a value.
constexpr size_t overhead_bytes = 64;
/// A weight stops growing here, since lists that share their items can double it at each level.
constexpr uint64_t most_weight = uint64_t{1} << 30;

}  // namespace

struct Value::Text {
  explicit Text(std::string text) : reservation(overhead_bytes + text.capacity()), bytes(std::move(text)) {}

  Reservation reservation;
  std::string bytes;
};

struct Value::Container {
  Container(std::vector<Value> first, std::vector<Value> second)
      : reservation(2 * overhead_bytes + (first.capacity() + second.capacity()) * sizeof(Value)),
        items(std::move(first)),
        values(std::move(second)) {}

  Reservation reservation;
  std::vector<Value> items;
  std::vector<Value> values;
  uint64_t weight = sizeof(Value);
  int depth = 1;
  mutable bool read = false;  ///< Only a generator uses this, and no two threads share one.
};

Value::Value(double number) : kind_(Kind::real), integer_(std::bit_cast<int64_t>(number)) {}

Value::Value(std::string text) : kind_(Kind::string) {
  check_string_size(text.size());
  Budget::spend_on(text);
  contents_ = std::make_shared<const Text>(std::move(text));
}

Value Value::contain(Kind kind, std::vector<Value> items, std::vector<Value> values) {
  check_item_count(items.size());
  Budget::spend(1 + items.size());
  auto contents = std::make_shared<Container>(std::move(items), std::move(values));
  for (const std::vector<Value>* part : {&contents->items, &contents->values}) {
    for (const Value& item : *part) {
      contents->weight = std::min(most_weight, contents->weight + item.weight());
      if (const Container* inner = item.container()) contents->depth = std::max(contents->depth, inner->depth + 1);
    }
  }
  if (contents->depth > most_value_depth) exceed(most_value_depth, "nested lists and dicts");
  Value value;
  value.kind_ = kind;
  value.contents_ = std::move(contents);
  return value;
}

Value Value::sequence(Kind kind, std::vector<Value> items) { return contain(kind, std::move(items), {}); }

Value Value::mapping(std::vector<Value> keys, std::vector<Value> values) {
  return contain(Kind::dict, std::move(keys), std::move(values));
}

Value Value::dict(std::vector<std::pair<std::string, Value>> entries) {
  std::vector<Value> keys;
  std::vector<Value> values;
  keys.reserve(entries.size());
  values.reserve(entries.size());
  std::map<std::string_view, size_t> places;
  for (auto& [name, value] : entries) {
    Value key(std::move(name));
    const auto [place, is_new] = places.try_emplace(key.text(), keys.size());
    if (is_new) {
      keys.push_back(std::move(key));
      values.emplace_back();
    }
    values[place->second] = std::move(value);
  }
  return mapping(std::move(keys), std::move(values));
}

Value Value::missing(const Value& name) {
  Value value;
  if (name.is_string()) value.contents_ = name.contents_;
  return value;
}

double Value::real() const {
  return kind_ == Kind::real ? std::bit_cast<double>(integer_) : static_cast<double>(integer_);
}

std::string_view Value::text() const {
  if (!address() || (!is_string() && is_defined())) return "";
  return static_cast<const Text*>(address())->bytes;
}

const Value::Container* Value::container() const {
  return has_items() || kind_ == Kind::method ? static_cast<const Container*>(address()) : nullptr;
}

std::span<const Value> Value::items() const {
  const Container* contents = container();
  return contents ? contents->items : std::span<const Value>();
}

std::span<const Value> Value::values() const {
  const Container* contents = container();
  return contents ? contents->values : std::span<const Value>();
}

const Value* Value::find(std::string_view key) const {
  if (kind_ != Kind::dict) return nullptr;
  const std::span<const Value> keys = items();
  Budget::spend(keys.size() * (8 + key.size()) / bytes_per_step);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (keys[i].is_string() && keys[i].text() == key) return &values()[i];
  }
  return nullptr;
}

uint64_t Value::weight() const {
  const Container* contents = container();
  return contents ? contents->weight : sizeof(Value) + text().size();
}

Value Value::with_markup(bool markup) const {
  Value copy = *this;
  copy.integer_ = markup;
  return copy;
}

bool Value::mark_read() const { return std::exchange(container()->read, true); }

}  // namespace flowtrain::jinja
