#include "nodes/vocabulary/jinja/operators.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/printing.h"
#include "nodes/vocabulary/jinja/strings.h"
#include "nodes/vocabulary/jinja/template.h"

namespace flowtrain::jinja {
namespace {

[[noreturn]] void reject_operands(std::string_view verb, const Value& left, const Value& right) {
  throw Rejected(fmt::format("cannot {} {} and {}", verb, describe(left), describe(right)));
}

[[noreturn]] void refuse_overflow() { refuse("an integer of more than 64 bits"); }

bool is_list_or_tuple(const Value& value) { return value.kind() == Kind::list || value.kind() == Kind::tuple; }

/// A long double holds every 64-bit integer, so that integers and reals compare exactly.
long double exactly(const Value& number) {
  return number.is_whole() ? static_cast<long double>(number.integer()) : number.real();
}

int64_t whole_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result)) refuse_overflow();
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) refuse_overflow();
  }
  return result;
}

int64_t whole_arithmetic(Operator operation, int64_t left, int64_t right) {
  int64_t result = 0;
  bool overflows = false;
  switch (operation) {
    case Operator::add: overflows = __builtin_add_overflow(left, right, &result); break;
    case Operator::subtract: overflows = __builtin_sub_overflow(left, right, &result); break;
    case Operator::multiply: overflows = __builtin_mul_overflow(left, right, &result); break;
    case Operator::power: return whole_power(left, right);
    default: {
      if (right == -1) return operation == Operator::modulo ? 0 : whole_arithmetic(Operator::subtract, 0, left);
      const int64_t rest = left % right;
      const bool rounds_down = rest != 0 && (rest < 0) != (right < 0);
      if (operation == Operator::modulo) return rounds_down ? rest + right : rest;
      return left / right - (rounds_down ? 1 : 0);
    }
  }
  if (overflows) refuse_overflow();
  return result;
}

double real_arithmetic(Operator operation, double left, double right) {
  switch (operation) {
    case Operator::add: return left + right;
    case Operator::subtract: return left - right;
    case Operator::multiply: return left * right;
    case Operator::divide: return left / right;
    case Operator::power: {
      const double result = std::pow(left, right);
      if (!std::isfinite(result)) refuse("a power that is not a finite real number");
      return result;
    }
    default: {
      const double rest = std::fmod(left, right);
      const bool rounds_down = rest != 0 && (rest < 0) != (right < 0);
      if (operation == Operator::modulo) return rounds_down ? rest + right : std::copysign(rest, right);
      return std::copysign(std::round((left - rest) / right) - (rounds_down ? 1 : 0), left / right);
    }
  }
}

Value arithmetic(Operator operation, const Value& left, const Value& right) {
  if (!left.is_number() || !right.is_number()) {
    reject_operands(operation == Operator::add ? "add" : "do arithmetic on", left, right);
  }
  const bool divides = operation >= Operator::divide && operation <= Operator::modulo;
  if (divides && right.real() == 0) throw Rejected("division by zero");
  const bool has_fraction = operation == Operator::divide || (operation == Operator::power && right.real() < 0);
  if (left.is_whole() && right.is_whole() && !has_fraction) {
    return whole_arithmetic(operation, left.integer(), right.integer());
  }
  return Value(real_arithmetic(operation, left.real(), right.real()));
}

Value join_texts(std::string_view left, std::string_view right) {
  check_string_size(left.size() + right.size());
  std::string text;
  text.reserve(left.size() + right.size());
  text.append(left).append(right);
  return text;
}

Value add_values(const Value& left, const Value& right) {
  if (left.is_string() && right.is_string()) {
    if (!left.is_markup() && !right.is_markup()) return join_texts(left.text(), right.text());
    return join_texts(to_markup(left).text(), to_markup(right).text()).with_markup(true);
  }
  if (!is_list_or_tuple(left) || left.kind() != right.kind()) return arithmetic(Operator::add, left, right);
  std::vector<Value> items;
  items.reserve(left.items().size() + right.items().size());
  for (const Value* side : {&left, &right}) items.insert(items.end(), side->items().begin(), side->items().end());
  return Value::sequence(left.kind(), std::move(items));
}

Value repeat(const Value& value, int64_t count) {
  const size_t size = value.is_string() ? value.text().size() : value.items().size();
  const size_t times = size == 0 ? 0 : std::clamp<int64_t>(count, 0, most_string_bytes + 1);
  if (value.is_string()) {
    check_string_size(size * times);
    std::string text;
    text.reserve(size * times);
    if (times > 0) text = value.text();
    while (text.size() < size * times) text.append(text, 0, size * times - text.size());
    return Value(std::move(text)).with_markup(value.is_markup());
  }
  check_item_count(size * times);
  std::vector<Value> items;
  for (size_t i = 0; i < times; ++i) items.insert(items.end(), value.items().begin(), value.items().end());
  return Value::sequence(value.kind(), std::move(items));
}

Value multiply_values(const Value& left, const Value& right) {
  if (right.is_whole() && (left.is_string() || is_list_or_tuple(left))) return repeat(left, right.integer());
  if (left.is_whole() && (right.is_string() || is_list_or_tuple(right))) return repeat(right, left.integer());
  return arithmetic(Operator::multiply, left, right);
}

bool dicts_are_equal(const Value& left, const Value& right) {
  if (left.items().size() != right.items().size()) return false;
  for (size_t i = 0; i < left.items().size(); ++i) {
    const Value* other = find_key(right, left.items()[i]);
    if (!other || !are_equal(left.values()[i], *other)) return false;
  }
  return true;
}

}  // namespace

std::string describe(const Value& value) {
  constexpr std::array names = {"an undefined value",
                                "none",
                                "a boolean",
                                "an integer",
                                "a float",
                                "a string",
                                "a list",
                                "a dict",
                                "a tuple",
                                "a range",
                                "a view of a dict",
                                "a generator",
                                "a method",
                                "a namespace",
                                "a loop",
                                "a macro",
                                "a function"};
  static_assert(names.size() == static_cast<size_t>(Kind::function) + 1);
  if (!value.is_defined() && !value.text().empty()) return fmt::format("the undefined `{}`", value.text());
  return names[static_cast<size_t>(value.kind())];
}

void reject_type(std::string_view expected, const Value& value) {
  throw Rejected(fmt::format("expected {}, but got {}", expected, describe(value)));
}

int64_t whole_of(const Value& value) {
  if (!value.is_whole()) reject_type("an integer", value);
  return value.integer();
}

std::string_view text_of(const Value& value) {
  if (!value.is_string()) reject_type("a string", value);
  return value.text();
}

bool is_true(const Value& value) {
  if (value.is_whole()) return value.integer() != 0;
  if (value.is_number()) return value.real() != 0;
  if (value.is_string()) return !value.text().empty();
  if (value.has_items()) return value.kind() == Kind::generator || !value.items().empty();
  return value.is_defined() && !value.is_none();
}

bool are_equal(const Value& left, const Value& right) {
  Budget::spend(1);
  if (left.is_number() && right.is_number()) return exactly(left) == exactly(right);
  if (left.kind() != right.kind()) return false;
  switch (left.kind()) {
    case Kind::undefined:
    case Kind::none: return true;
    case Kind::string:
      if (left.text().size() == right.text().size()) Budget::spend_on(left.text());
      return left.text() == right.text();
    case Kind::list:
    case Kind::tuple:
    case Kind::range: return std::ranges::equal(left.items(), right.items(), are_equal);
    case Kind::dict: return left.address() == right.address() || dicts_are_equal(left, right);
    case Kind::view:
    case Kind::method: refuse("comparing " + describe(left));
    default: return left.address() == right.address() && left.integer() == right.integer();
  }
}

std::partial_ordering order_of(const Value& left, const Value& right) {
  Budget::spend_on(left.text());
  if (left.is_number() && right.is_number()) return exactly(left) <=> exactly(right);
  if (left.is_string() && right.is_string()) return left.text() <=> right.text();
  if (left.kind() == Kind::view) refuse("comparing " + describe(left));
  if (!is_list_or_tuple(left) || left.kind() != right.kind()) reject_operands("order", left, right);
  const std::span<const Value> first = left.items();
  const std::span<const Value> second = right.items();
  for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
    if (!are_equal(first[i], second[i])) return order_of(first[i], second[i]);
  }
  return first.size() <=> second.size();
}

bool contains(const Value& container, const Value& item) {
  if (container.is_string()) return find_first(container.text(), text_of(item)) != std::string_view::npos;
  if (container.kind() == Kind::dict) return find_key(container, item) != nullptr;
  const Value all = iterate(container);
  return place_among(all.items(), item) < all.items().size();
}

Value apply_operator(Operator operation, const Value& left, const Value& right) {
  switch (operation) {
    case Operator::add: return add_values(left, right);
    case Operator::multiply: return multiply_values(left, right);
    case Operator::modulo: return left.is_string() ? format_percent(left, right) : arithmetic(operation, left, right);
    case Operator::concatenate: return join_texts(to_text(left).text(), to_text(right).text());
    case Operator::equal: return are_equal(left, right);
    case Operator::not_equal: return !are_equal(left, right);
    case Operator::less: return std::is_lt(order_of(left, right));
    case Operator::less_equal: return std::is_lteq(order_of(left, right));
    case Operator::greater: return std::is_gt(order_of(left, right));
    case Operator::greater_equal: return std::is_gteq(order_of(left, right));
    case Operator::in: return contains(right, left);
    case Operator::not_in: return !contains(right, left);
    default:
      if (left.kind() == Kind::view || right.kind() == Kind::view) refuse("arithmetic on a view of a dict");
      return arithmetic(operation, left, right);
  }
}

int64_t whole_part(double number) {
  if (std::isnan(number) || std::abs(number) >= 0x1p63) refuse_overflow();
  return static_cast<int64_t>(number);
}

size_t length_of(const Value& value) {
  if (value.is_string()) return count_characters(value.text());
  if (value.kind() == Kind::loop) refuse("`loop|length`");
  const bool has_length = !value.is_defined() || (value.has_items() && value.kind() != Kind::generator);
  if (!has_length) reject_type("a value that has a length", value);
  return value.items().size();
}

Value iterate(const Value& value) {
  if (value.kind() == Kind::generator && value.mark_read()) refuse("reading a generator twice");
  if (value.has_items() || !value.is_defined()) return value;
  if (value.kind() == Kind::loop) refuse("iterating over `loop`");
  if (!value.is_string()) reject_type("a value to iterate over", value);
  std::vector<Value> characters;
  for (std::string_view rest = value.text(); !rest.empty();) {
    check_item_count(characters.size() + 1);
    characters.emplace_back(take_first(rest));
  }
  return Value::list(std::move(characters));
}

void check_hashable(const Value& key) {
  Budget::spend(1);
  if (key.kind() == Kind::list || key.kind() == Kind::dict || key.kind() == Kind::view) reject_type("a key", key);
  if (key.kind() == Kind::tuple) std::ranges::for_each(key.items(), check_hashable);
}

size_t place_among(std::span<const Value> items, const Value& item) {
  return std::ranges::find_if(items, [&](const Value& other) { return are_equal(other, item); }) - items.begin();
}

const Value* find_key(const Value& dict, const Value& key) {
  if (key.is_string()) return dict.find(key.text());
  check_hashable(key);
  const size_t place = place_among(dict.items(), key);
  return place < dict.items().size() ? &dict.values()[place] : nullptr;
}

Value make_dict(std::span<const Value> keys_and_values) {
  std::vector<Value> keys;
  std::vector<Value> values;
  for (size_t i = 0; i + 1 < keys_and_values.size(); i += 2) {
    const Value& key = keys_and_values[i];
    check_hashable(key);
    const size_t place = place_among(keys, key);
    if (place == keys.size()) {
      keys.push_back(key);
      values.emplace_back();
    }
    values[place] = keys_and_values[i + 1];
  }
  return Value::mapping(std::move(keys), std::move(values));
}

std::vector<Value> entries_of(const Value& dict) {
  std::vector<Value> entries;
  entries.reserve(dict.values().size());
  for (size_t i = 0; i < dict.values().size(); ++i) {
    entries.push_back(Value::sequence(Kind::tuple, {dict.items()[i], dict.values()[i]}));
  }
  return entries;
}

}  // namespace flowtrain::jinja
