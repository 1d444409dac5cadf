#include "nodes/vocabulary/jinja/loop.h"

#include <fmt/core.h>

#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/operators.h"

namespace flowtrain::jinja {

Loop::Loop(const Value& sequence, Filter filter) : all_(iterate(sequence)), filter_(std::move(filter)) {}

const Value* Loop::item_at(size_t place) {
  const std::span<const Value> items = all_.items();
  if (!filter_) return place < items.size() ? &items[place] : nullptr;
  while (passed_.size() <= place && tested_ < items.size()) {
    const Value& item = items[tested_++];
    if (filter_(item)) passed_.push_back(&item);
  }
  return place < passed_.size() ? passed_[place] : nullptr;
}

size_t Loop::length() {
  item_at(SIZE_MAX);
  return filter_ ? passed_.size() : all_.items().size();
}

const Value* Loop::advance() {
  const Value* item = item_at(visited_);
  if (item) ++visited_;
  return item;
}

Value Loop::attribute(const Value& name) {
  const std::string_view text = name.text();
  if (text == "index0") return visited_ - 1;
  if (text == "index") return visited_;
  if (text == "first") return visited_ == 1;
  if (text == "last") return item_at(visited_) == nullptr;
  if (text == "length") return length();
  if (text == "revindex") return length() - visited_ + 1;
  if (text == "revindex0") return length() - visited_;
  if (text == "depth") return 1;
  if (text == "depth0") return 0;
  if (text == "cycle" || text == "changed") refuse(fmt::format("`loop.{}`", text));
  const Value* item = nullptr;
  if (text == "previtem" && visited_ > 1) item = item_at(visited_ - 2);
  if (text == "nextitem") item = item_at(visited_);
  return item ? *item : Value::missing(name);
}

}  // namespace flowtrain::jinja
