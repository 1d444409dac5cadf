#include "nodes/corpus/columnar/json_columns.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/riders.h"

namespace flowtrain {
namespace {

using columnar::Values;
using ValueType = Values::Type;

/// What has been seen in one column.
struct Shape {
  ValueType type = ValueType::null;
  bool has_long_integer = false;  ///< A double would not hold one of its integers.
  std::vector<Shape> children;
  std::map<std::string, size_t, std::less<>> places;  ///< The index of each key's child.
};

/// Calls `visit` with the spelling of each element of a JSON list.
template <class Visit>
void for_each_element(std::string_view list, const Visit& visit) {
  int depth = 0;
  for (size_t at = 1, start = 1; at < list.size(); ++at) {
    const char mark = list[at];
    if (mark == '"') {
      for (++at; at < list.size() && list[at] != '"';) at += list[at] == '\\' ? 2 : 1;
    } else if (depth == 0 && (mark == ',' || mark == ']')) {
      const std::string_view element = ascii_trimmed(list.substr(start, at - start));
      if (!element.empty()) visit(element);
      start = at + 1;
    } else {
      depth += static_cast<int>(mark == '{' || mark == '[') - static_cast<int>(mark == '}' || mark == ']');
    }
  }
}

template <class Number>
bool parse_number(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

/// Python's NaN and Infinity are numbers.
ValueType type_of_value(std::string_view value) {
  if (value.empty() || value == "null") return ValueType::null;
  if (value[0] == '"') return ValueType::string;
  if (value[0] == '{') return ValueType::object;
  if (value[0] == '[') return ValueType::list;
  if (value == "true" || value == "false") return ValueType::boolean;
  if (int64_t integer = 0; parse_number(value, integer)) return ValueType::integer;
  const bool whole = value.find_first_not_of("-0123456789") == std::string_view::npos;
  double real = 0;
  return !whole && parse_number(value, real) ? ValueType::real : ValueType::json;
}

ValueType common_type(ValueType a, ValueType b) {
  if (a == b || b == ValueType::null) return a;
  if (a == ValueType::null) return b;
  return std::min(a, b) == ValueType::integer && std::max(a, b) == ValueType::real ? ValueType::real : ValueType::json;
}

size_t columns_in(const Shape& shape) {
  size_t count = shape.places.size();
  for (const Shape& child : shape.children) count += columns_in(child);
  return count;
}

void clear_values(Values& values) {
  // The room is given back, or each column would keep the most that it ever had.
  values = {.name = std::move(values.name), .type = values.type, .children = std::move(values.children)};
  values.text.shrink_to_fit();
  for (Values& child : values.children) clear_values(child);
}

Values values_for(const Shape& shape, std::string name) {
  Values values{.name = std::move(name), .type = shape.type};
  // Parquet has no empty struct.
  if (shape.type == ValueType::object && shape.children.empty()) values.type = ValueType::json;
  if (shape.type == ValueType::list) values.children.push_back(values_for(shape.children[0], "element"));
  if (shape.type == ValueType::object) values.children.resize(shape.children.size());
  for (const auto& [key, place] : shape.places) values.children[place] = values_for(shape.children[place], key);
  return values;
}

}  // namespace

struct JsonColumns::State {
  void learn(Shape& shape, std::string_view value, int depth) {
    ValueType type = type_of_value(value);
    if (type == ValueType::null) return;
    if (int64_t integer = 0; type == ValueType::integer && parse_number(value, integer)) {
      constexpr int64_t exact = int64_t{1} << 53;
      shape.has_long_integer = shape.has_long_integer || integer > exact || integer < -exact;
    }
    type = common_type(shape.type, type);
    const bool nests = type == ValueType::list || type == ValueType::object;
    if ((type == ValueType::real && shape.has_long_integer) || (nests && depth > deepest)) type = ValueType::json;
    if (type == ValueType::list) {
      shape.children.resize(1);
      for_each_element(value, [&](std::string_view element) { learn(shape.children[0], element, depth + 1); });
    } else if (type == ValueType::object && !learn_members(shape, value, depth)) {
      type = ValueType::json;
    }
    if (type == ValueType::json) {
      nested_columns -= columns_in(shape);
      shape = {};
    }
    shape.type = type;
  }

  /// Returns false if the object has a key too many.
  bool learn_members(Shape& shape, std::string_view object, int depth) {
    bool fits = true;
    for_each_member(object, [&](std::string_view key, std::string_view value) {
      auto found = shape.places.find(key);
      if (found == shape.places.end()) {
        fits = fits && (depth == 0 ? shape.children.size() < most_columns
                                   : shape.children.size() < most_keys && nested_columns < most_columns);
        if (!fits) return;
        nested_columns += depth == 0 ? 0 : 1;
        found = shape.places.emplace(key, shape.children.size()).first;
        shape.children.emplace_back();
      }
      learn(shape.children[found->second], value, depth + 1);
    });
    return fits;
  }

  /// An empty `value` is a null.
  void add(const Shape& shape, Values& values, std::string_view value) {
    if (value == "null") value = {};
    values.valid.push_back(value.empty() ? 0 : 1);
    bytes += 1 + sizeof(int64_t);
    switch (values.type) {
      case ValueType::null: return;
      case ValueType::boolean: values.integers.push_back(value == "true" ? 1 : 0); return;
      case ValueType::integer: parse_number(value, values.integers.emplace_back()); return;
      case ValueType::real: parse_number(value, values.reals.emplace_back()); return;
      case ValueType::string:
      case ValueType::json:
        values.text += values.type == ValueType::json ? value : unescaped(value);
        values.offsets.push_back(static_cast<int32_t>(values.text.size()));
        bytes += value.size();
        return;
      case ValueType::list:
        for_each_element(value, [&](std::string_view element) { add(shape.children[0], values.children[0], element); });
        values.offsets.push_back(static_cast<int32_t>(values.children[0].valid.size()));
        return;
      case ValueType::object: add_members(shape, values, value);
    }
  }

  void add_members(const Shape& shape, Values& values, std::string_view object) {
    const auto add_once = [&](size_t place, std::string_view value) {
      Values& child = values.children[place];
      if (child.valid.size() < values.valid.size()) add(shape.children[place], child, value);
    };
    for_each_member(object, [&](std::string_view key, std::string_view value) {
      const auto found = shape.places.find(key);
      if (found == shape.places.end()) throw std::runtime_error("the lines for a Parquet file changed between passes");
      add_once(found->second, value);
    });
    for (size_t place = 0; place < values.children.size(); ++place) add_once(place, {});
  }

  /// The text of a JSON string, valid until the next call.
  std::string_view unescaped(std::string_view value) {
    if (value.size() < 2) return {};
    if (value.find('\\') == std::string_view::npos) return value.substr(1, value.size() - 2);
    std::string_view text;
    if (parser.parse(value.data(), value.size()).get(text) == simdjson::SUCCESS) return text;
    return flawed = text_of_value(value);
  }

  Shape top{.type = ValueType::object};
  size_t nested_columns = 0;
  Values rows;
  size_t bytes = 0;
  simdjson::dom::parser parser;
  std::string flawed;
};

JsonColumns::JsonColumns() : state_(std::make_unique<State>()) {}
JsonColumns::~JsonColumns() = default;

void JsonColumns::learn(std::string_view line) {
  if (!line.starts_with('{')) throw std::runtime_error("a line for a Parquet file is not a JSON object");
  if (state_->learn_members(state_->top, line, 0)) return;
  throw std::runtime_error(
      fmt::format("the records have more than {} keys, which is too many columns for a Parquet file.\n  Choose some "
                  "with write.fields, or write JSONL.",
                  grouped(most_columns)));
}

void JsonColumns::settle() {
  state_->rows = values_for(state_->top, "");
  state_->rows.type = ValueType::object;
}

void JsonColumns::add(std::string_view line) { state_->add(state_->top, state_->rows, line); }
const Values& JsonColumns::rows() const { return state_->rows; }
size_t JsonColumns::bytes() const { return state_->bytes; }

void JsonColumns::clear() {
  clear_values(state_->rows);
  state_->bytes = 0;
}

}  // namespace flowtrain
