// This file holds the filters that take a sequence or a dict.

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "nodes/vocabulary/jinja/access.h"
#include "nodes/vocabulary/jinja/builtins.h"
#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/operators.h"
#include "nodes/vocabulary/jinja/printing.h"
#include "nodes/vocabulary/jinja/strings.h"
#include "nodes/vocabulary/jinja/template.h"

namespace flowtrain::jinja {
namespace {

/// Follows an attribute such as "function.name" from an item. Without an attribute, it gives the item itself.
class AttributePath {
 public:
  explicit AttributePath(const Value* attribute) {
    if (attribute == nullptr || !is_given(attribute)) return;
    if (!attribute->is_string()) {
      keys_.push_back(*attribute);
      return;
    }
    for (const std::string_view part : split(attribute->text(), ".", -1, Ends::left)) {
      uint32_t index = 0;
      const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), index);
      keys_.push_back(error == std::errc() && end == part.data() + part.size() ? Value(index) : Value(part));
    }
  }

  Value follow(Value item, const Value* otherwise = nullptr) const {
    Budget::spend(1 + keys_.size());
    for (const Value& key : keys_) {
      item = get_item(item, key);
      if (!item.is_defined() && is_given(otherwise)) item = *otherwise;
    }
    return item;
  }

 private:
  std::vector<Value> keys_;
};

/// What each item is compared by.
std::vector<Value> comparison_keys(const Value& all, const Value* attribute, const Value* case_sensitive) {
  const AttributePath path(attribute);
  std::vector<Value> keys;
  for (const Value& item : all.items()) {
    Value& key = keys.emplace_back(path.follow(item));
    if (key.is_string() && !is_set(case_sensitive)) key = to_lower(key.text());
  }
  return keys;
}

Value sorted_by(const Value& all, const std::vector<Value>& keys, const Value* reverse) {
  const bool descends = reverse && whole_of(*reverse) != 0;
  std::vector<size_t> order(keys.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = i;
  std::ranges::stable_sort(order, [&](size_t a, size_t b) {
    const std::partial_ordering found = order_of(keys[a], keys[b]);
    if (found == std::partial_ordering::unordered) refuse("sorting NaN");
    return descends ? std::is_gt(found) : std::is_lt(found);
  });
  std::vector<Value> items;
  items.reserve(order.size());
  for (const size_t place : order) items.push_back(all.items()[place]);
  return Value::list(std::move(items));
}

Value sort_filter(const Value& input, const Arguments& arguments) {
  const auto [reverse, case_sensitive, attribute] = arguments.match("reverse", "case_sensitive", "attribute");
  if (attribute && find_first(attribute->text(), ",") != std::string_view::npos)
    refuse("sorting by several attributes");
  const Value all = iterate(input);
  std::vector<Value> keys = comparison_keys(all, attribute, case_sensitive);
  // Jinja compares lists of keys, so that two equal keys need not have an order.
  for (Value& key : keys) key = Value::list({key});
  return sorted_by(all, keys, reverse);
}

Value dictsort_filter(const Value& input, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] = arguments.match("case_sensitive", "by", "reverse");
  if (input.kind() != Kind::dict) reject_type("a dict", input);
  if (by && !is_among(text_of(*by), "key value")) throw Rejected("`dictsort` sorts by 'key' or by 'value'");
  const Value side = by && by->text() == "value" ? 1 : 0;
  const Value all = Value::list(entries_of(input));
  return sorted_by(all, comparison_keys(all, &side, case_sensitive), reverse);
}

Value unique_filter(const Value& input, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.match("case_sensitive", "attribute");
  const Value all = iterate(input);
  const std::vector<Value> keys = comparison_keys(all, attribute, case_sensitive);
  std::vector<Value> items;
  for (size_t i = 0; i < keys.size(); ++i) {
    check_hashable(keys[i]);
    if (place_among(std::span(keys).first(i), keys[i]) == i) items.push_back(all.items()[i]);
  }
  return Value::sequence(Kind::generator, std::move(items));
}

template <Operator Beats>
Value extreme_filter(const Value& input, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.match("case_sensitive", "attribute");
  const Value all = iterate(input);
  const std::vector<Value> keys = comparison_keys(all, attribute, case_sensitive);
  size_t best = 0;
  for (size_t i = 1; i < keys.size(); ++i) {
    if (is_true(apply_operator(Beats, keys[i], keys[best]))) best = i;
  }
  return keys.empty() ? Value() : all.items()[best];
}

Value sum_filter(const Value& input, const Arguments& arguments) {
  const auto [attribute, start] = arguments.match("attribute", "start");
  const AttributePath path(attribute);
  const Value all = iterate(input);
  Value sum = start ? *start : 0;
  if (sum.is_string()) reject_type("a number or a list", sum);
  for (const Value& item : all.items()) sum = apply_operator(Operator::add, sum, path.follow(item));
  return sum;
}

Value join_filter(const Value& input, const Arguments& arguments) {
  const auto [between, attribute] = arguments.match("d", "attribute");
  const Value separator = between ? to_text(*between) : "";
  const AttributePath path(attribute);
  const Value all = iterate(input);
  std::string text;
  for (const Value& item : all.items()) {
    if (&item != all.items().data()) append(text, separator.text());
    print(text, path.follow(item));
  }
  return text;
}

Value length_filter(const Value& input, const Arguments& arguments) {
  arguments.match();
  return length_of(input);
}

Value list_filter(const Value& input, const Arguments& arguments) {
  arguments.match();
  const Value all = iterate(input);
  return all.kind() == Kind::list ? all : Value::list({all.items().begin(), all.items().end()});
}

Value first_filter(const Value& input, const Arguments& arguments) {
  arguments.match();
  if (input.is_string()) return get_item(input.with_markup(false), 0);
  const Value all = iterate(input);
  return all.items().empty() ? Value() : all.items().front();
}

Value last_filter(const Value& input, const Arguments& arguments) {
  arguments.match();
  if (input.is_string()) return get_item(input, -1);
  return length_of(input) == 0 ? Value() : input.items().back();
}

Value reverse_filter(const Value& input, const Arguments& arguments) {
  arguments.match();
  if (input.is_string()) return get_slice(input, Value::none(), Value::none(), -1);
  const Value all = iterate(input);
  const Kind kind = input.kind() == Kind::generator ? Kind::list : Kind::generator;
  return Value::sequence(kind, {all.items().rbegin(), all.items().rend()});
}

Value items_filter(const Value& input, const Arguments& arguments) {
  arguments.match();
  if (input.is_defined() && input.kind() != Kind::dict) reject_type("a dict", input);
  return Value::sequence(Kind::generator, entries_of(input));
}

/// Takes the first positional argument away.
const Value& shift_argument(Arguments& arguments) {
  const Value& first = required(arguments.positional.empty() ? nullptr : arguments.positional.data());
  arguments.positional = arguments.positional.subspan(1);
  return first;
}

Value map_filter(const Value& input, const Arguments& arguments) {
  if (!is_true(input)) return Value::sequence(Kind::generator, {});
  const Value all = iterate(input);
  std::vector<Value> items;
  if (arguments.positional.empty()) {
    const auto [attribute, otherwise] = arguments.match("attribute", "default");
    const AttributePath path(&required(attribute));
    for (const Value& item : all.items()) items.push_back(path.follow(item, otherwise));
  } else {
    Arguments rest = arguments;
    const std::string_view name = text_of(shift_argument(rest));
    const Builtin filter = find_filter(name);
    if (!filter) refuse(fmt::format("the filter `{}`", name));
    // A string's characters are strings, so that nothing else would bound the depth of this recursion.
    if (name == "map" && !rest.positional.empty()) refuse("`map` of a `map` of a filter");
    for (const Value& item : all.items()) items.push_back(filter(item, rest));
  }
  return Value::sequence(Kind::generator, std::move(items));
}

template <bool Keeps, bool ByAttribute>
Value select_filter(const Value& input, const Arguments& arguments) {
  if (!is_true(input)) return Value::sequence(Kind::generator, {});
  Arguments rest = arguments;
  const AttributePath path(ByAttribute ? &shift_argument(rest) : nullptr);
  Builtin test = nullptr;
  if (!rest.positional.empty()) {
    const std::string_view name = text_of(shift_argument(rest));
    test = find_test(name);
    if (!test) refuse(fmt::format("the test `{}`", name));
  }
  const Value all = iterate(input);
  std::vector<Value> items;
  for (const Value& item : all.items()) {
    const Value tested = path.follow(item);
    if (is_true(test ? test(tested, rest) : tested) == Keeps) items.push_back(item);
  }
  return Value::sequence(Kind::generator, std::move(items));
}

constexpr auto sequence_filters = std::to_array<NamedBuiltin>({
    {"length", length_filter},
    {"count", length_filter},
    {"list", list_filter},
    {"first", first_filter},
    {"last", last_filter},
    {"reverse", reverse_filter},
    {"items", items_filter},
    {"join", join_filter},
    {"map", map_filter},
    {"select", select_filter<true, false>},
    {"reject", select_filter<false, false>},
    {"selectattr", select_filter<true, true>},
    {"rejectattr", select_filter<false, true>},
    {"sort", sort_filter},
    {"dictsort", dictsort_filter},
    {"unique", unique_filter},
    {"min", extreme_filter<Operator::less>},
    {"max", extreme_filter<Operator::greater>},
    {"sum", sum_filter},
});

}  // namespace

Builtin find_sequence_filter(std::string_view name) { return find_builtin(sequence_filters, name); }

}  // namespace flowtrain::jinja
