#include "nodes/corpus/columnar/arrow/values.h"

#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/util/base64.h>
#include <arrow/util/float16.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "nodes/common/text/json_string.h"
#include "nodes/corpus/columnar/arrow/bridge.h"

namespace flowtrain::columnar {
namespace {

using arrow::Type;

template <class Array>
const Array& as(Value value) {
  return static_cast<const Array&>(*value.array);
}

/// Looks through what stands between an array and its values. The parents keep the arrays that it gives.
Value plain_value(const arrow::Array& array, int64_t index) {
  const Value value{&array, index};
  switch (array.type_id()) {
    case Type::NA: return {};
    case Type::DICTIONARY: {
      const auto& words = as<arrow::DictionaryArray>(value);
      if (words.indices()->IsNull(index)) return {};
      const int64_t word = words.GetValueIndex(index);
      if (word < 0 || word >= words.dictionary()->length()) throw Damaged("an index lies outside its dictionary");
      return plain_value(*words.dictionary(), word);
    }
    case Type::EXTENSION: return plain_value(*as<arrow::ExtensionArray>(value).storage(), index);
    case Type::RUN_END_ENCODED: {
      const auto run = std::static_pointer_cast<arrow::RunEndEncodedArray>(array.Slice(index, 1));
      return plain_value(*as<arrow::RunEndEncodedArray>(value).values(), run->FindPhysicalOffset());
    }
    case Type::SPARSE_UNION:
    case Type::DENSE_UNION: {
      const auto& choice = as<arrow::UnionArray>(value);
      const bool dense = array.type_id() == Type::DENSE_UNION;
      return plain_value(*choice.field(choice.child_id(index)),
                         dense ? as<arrow::DenseUnionArray>(value).value_offset(index) : index);
    }
    default: return array.IsNull(index) ? Value() : value;
  }
}

struct Elements {
  const arrow::Array* array = nullptr;
  int64_t first = 0;
  int64_t count = 0;
};

template <class List>
Elements elements_as(Value value) {
  const List& list = as<List>(value);
  return {list.values().get(), list.value_offset(value.index), list.value_length(value.index)};
}

/// The elements of a list, or the entries of a map. Any other value gives no array.
Elements elements_of(Value value) {
  switch (value.array->type_id()) {
    case Type::LIST:
    case Type::MAP: return elements_as<arrow::ListArray>(value);
    case Type::LARGE_LIST: return elements_as<arrow::LargeListArray>(value);
    case Type::FIXED_SIZE_LIST: return elements_as<arrow::FixedSizeListArray>(value);
    case Type::LIST_VIEW: return elements_as<arrow::ListViewArray>(value);
    case Type::LARGE_LIST_VIEW: return elements_as<arrow::LargeListViewArray>(value);
    default: return {};
  }
}

std::string spelling_of(Value value) { return checked(value.array->GetScalar(value.index))->ToString(); }

std::string name_of_entry(const arrow::MapArray& map, int64_t entry) {
  const Value key = plain_value(*map.keys(), entry);
  if (key.array == nullptr) return "null";
  const std::optional<std::string_view> text = bytes_of(key);
  return text ? std::string(*text) : spelling_of(key);
}

std::optional<Value> take_step(Value value, const Route::Step& step) {
  if (value.array->type_id() == Type::STRUCT)
    return plain_value(*as<arrow::StructArray>(value).field(static_cast<int>(step.index)), value.index);
  const Elements elements = elements_of(value);
  if (value.array->type_id() != Type::MAP) {
    if (step.index >= elements.count) return std::nullopt;
    return plain_value(*elements.array, elements.first + step.index);
  }
  const auto& map = as<arrow::MapArray>(value);
  for (int64_t entry = elements.first; entry < elements.first + elements.count; ++entry) {
    if (name_of_entry(map, entry) == step.key) return plain_value(*map.items(), entry);
  }
  return std::nullopt;
}

template <class Number>
Number number_of(Value value) {
  return value.array->data()->GetValues<Number>(1)[value.index];
}

template <class Integer>
void append_integer(std::string& out, Value value) {
  const fmt::format_int digits(+number_of<Integer>(value));
  out.append(digits.data(), digits.size());
}

/// Writes the fewest digits that give the number back, as Python does.
template <class Real>
void append_real(std::string& out, Real number) {
  const std::string digits = std::isfinite(number) ? fmt::to_string(number) : "null";
  out += digits;
  if (digits.find_first_of(".en") == std::string::npos) out += ".0";
}

/// Returns false if the value is no boolean or number.
bool append_number(std::string& out, Value value) {
  switch (value.array->type_id()) {
    case Type::BOOL: out += as<arrow::BooleanArray>(value).Value(value.index) ? "true" : "false"; return true;
    case Type::INT8: append_integer<int8_t>(out, value); return true;
    case Type::UINT8: append_integer<uint8_t>(out, value); return true;
    case Type::INT16: append_integer<int16_t>(out, value); return true;
    case Type::UINT16: append_integer<uint16_t>(out, value); return true;
    case Type::INT32: append_integer<int32_t>(out, value); return true;
    case Type::UINT32: append_integer<uint32_t>(out, value); return true;
    case Type::INT64:
    case Type::DURATION: append_integer<int64_t>(out, value); return true;
    case Type::UINT64: append_integer<uint64_t>(out, value); return true;
    case Type::HALF_FLOAT:
      append_real(out, arrow::util::Float16::FromBits(number_of<uint16_t>(value)).ToFloat());
      return true;
    case Type::FLOAT: append_real(out, number_of<float>(value)); return true;
    case Type::DOUBLE: append_real(out, number_of<double>(value)); return true;
    default:
      if (!arrow::is_decimal(value.array->type_id())) return false;
      out += spelling_of(value);
      return true;
  }
}

}  // namespace

std::optional<Value> value_at(const arrow::Array& column, int64_t row, const Route& route) {
  std::optional<Value> value = plain_value(column, row);
  for (size_t step = 1; value && step < route.steps.size(); ++step)
    value = value->array == nullptr ? std::nullopt : take_step(*value, route.steps[step]);
  return value;
}

std::optional<std::string_view> bytes_of(Value value) {
  switch (value.array == nullptr ? Type::NA : value.array->type_id()) {
    case Type::STRING:
    case Type::BINARY: return as<arrow::BinaryArray>(value).GetView(value.index);
    case Type::LARGE_STRING:
    case Type::LARGE_BINARY: return as<arrow::LargeBinaryArray>(value).GetView(value.index);
    case Type::STRING_VIEW:
    case Type::BINARY_VIEW: return as<arrow::BinaryViewArray>(value).GetView(value.index);
    case Type::FIXED_SIZE_BINARY: return as<arrow::FixedSizeBinaryArray>(value).GetView(value.index);
    default: return std::nullopt;
  }
}

void JsonWriter::append(std::string& out, Value value, const arrow::Field& field) {
  if (value.array == nullptr) {
    out += "null";
  } else if (bytes_of(value)) {
    append_bytes(out, value, field);
  } else if (value.array->type_id() == Type::STRUCT) {
    append_struct(out, value);
  } else if (value.array->type_id() == Type::MAP) {
    append_map(out, value);
  } else if (const Elements elements = elements_of(value); elements.array != nullptr) {
    const arrow::Field& inner = *value.array->type()->field(0);
    out += '[';
    for (int64_t index = 0; index < elements.count && out.size() <= Cells::most_bytes; ++index) {
      if (index > 0) out += ',';
      append(out, plain_value(*elements.array, elements.first + index), inner);
    }
    out += ']';
  } else if (!append_number(out, value)) {
    std::string text = spelling_of(value);
    if (value.array->type_id() == Type::TIMESTAMP) std::ranges::replace(text, ' ', 'T');
    append_string(out, text);
  }
}

void JsonWriter::append_bytes(std::string& out, Value value, const arrow::Field& field) {
  const std::string_view bytes = bytes_of(value)->substr(0, Cells::most_bytes);
  const Type::type type = value.array->type_id();
  if (holds_json(field) && parser_.parse(bytes.data(), bytes.size()).error() == simdjson::SUCCESS) {
    // Numbers keep their spelling, and no line feed is left.
    const size_t start = out.size();
    size_t length = 0;
    out.resize(start + bytes.size() + simdjson::SIMDJSON_PADDING);
    if (simdjson::minify(bytes.data(), bytes.size(), &out[start], length) != simdjson::SUCCESS)
      throw Damaged("a value is not JSON");
    out.resize(start + length);
  } else if (holds_json(field) && bytes.size() > 18 && bytes[0] != '0' &&
             bytes.find_first_not_of("0123456789", bytes[0] == '-' ? 1 : 0) == std::string_view::npos) {
    out += bytes;  // simdjson has no type for so long an integer.
  } else if (binary_is_text_ || arrow::is_string(type) || type == Type::STRING_VIEW) {
    append_string(out, bytes);
  } else {
    append_string(out, arrow::util::base64_encode(bytes));
  }
}

void JsonWriter::append_struct(std::string& out, Value value) {
  const auto& members = as<arrow::StructArray>(value);
  out += '{';
  for (int index = 0; index < members.num_fields(); ++index) {
    const arrow::Field& field = *members.type()->field(index);
    if (index > 0) out += ',';
    append_string(out, field.name());
    append(out += ':', plain_value(*members.field(index), value.index), field);
  }
  out += '}';
}

void JsonWriter::append_map(std::string& out, Value value) {
  const auto& map = as<arrow::MapArray>(value);
  const Elements entries = elements_of(value);
  out += '{';
  for (int64_t index = 0; index < entries.count && out.size() <= Cells::most_bytes; ++index) {
    if (index > 0) out += ',';
    append_string(out, name_of_entry(map, entries.first + index));
    append(out += ':', plain_value(*map.items(), entries.first + index), *map.map_type()->item_field());
  }
  out += '}';
}

void JsonWriter::append_string(std::string& out, std::string_view text) {
  append_json_string(out, text, Cells::most_bytes);
}

}  // namespace flowtrain::columnar
