#include "nodes/corpus/columnar/arrow/keys.h"

#include <arrow/extension_type.h>
#include <arrow/util/key_value_metadata.h>

#include <arrow/type_traits.h>
#include <algorithm>
#include <charconv>

#include "nodes/corpus/columnar/arrow/bridge.h"

namespace flowtrain::columnar {
namespace {

bool is_text_type(arrow::Type::type type) {
  return arrow::is_base_binary_like(type) || arrow::is_binary_view_like(type) || type == arrow::Type::NA ||
         type == arrow::Type::FIXED_SIZE_BINARY;
}

bool is_list_type(arrow::Type::type type) { return arrow::is_list(type) || arrow::is_list_view(type); }

bool follow_fields(const arrow::FieldVector& fields, std::string_view key, Route& route);

/// Takes `step`, which uses the first `length` bytes of the key and leads to `field`, and follows the rest.
bool follow_step(const Route::Step& step, const std::shared_ptr<arrow::Field>& field, std::string_view key,
                 size_t length, Route& route) {
  route.steps.push_back(step);
  route.field = field;
  if (length == key.size()) return true;
  key.remove_prefix(length + 1);
  const std::string_view word = key.substr(0, key.find('.'));
  const arrow::DataType& type = plain_type(*field->type());
  bool found = false;
  if (type.id() == arrow::Type::STRUCT) {
    found = follow_fields(type.fields(), key, route);
  } else if (type.id() == arrow::Type::MAP) {
    const auto& map = static_cast<const arrow::MapType&>(type);
    found = follow_step({.key = std::string(word)}, map.item_field(), key, word.size(), route) ||
            follow_step({.key = std::string(key)}, map.item_field(), key, key.size(), route);
  } else if (uint32_t index = 0; is_list_type(type.id())) {
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), index);
    found = error == std::errc() && end == word.data() + word.size() &&
            follow_step({index}, type.field(0), key, word.size(), route);
  }
  if (!found) route.steps.pop_back();
  return found;
}

bool follow_fields(const arrow::FieldVector& fields, std::string_view key, Route& route) {
  for (const bool whole : {true, false}) {
    for (int64_t index = 0; index < std::ssize(fields); ++index) {
      const std::string& name = fields[index]->name();
      const bool fits =
          whole ? key == name : key.size() > name.size() && key.starts_with(name) && key[name.size()] == '.';
      if (fits && follow_step({index}, fields[index], key, name.size(), route)) return true;
    }
  }
  return false;
}

void add_keys(const arrow::FieldVector& fields, const std::string& prefix, std::vector<std::string>& keys) {
  for (const auto& field : fields) {
    const arrow::DataType& type = plain_type(*field->type());
    if (type.id() == arrow::Type::STRUCT) {
      add_keys(type.fields(), prefix + field->name() + '.', keys);
    } else {
      keys.push_back(prefix + field->name());
    }
  }
}

void check_depth(const arrow::FieldVector& fields, int depth) {
  constexpr int deepest = 64;
  if (depth > deepest && !fields.empty()) throw Damaged("its columns nest more than 64 levels deep");
  for (const auto& field : fields) check_depth(plain_type(*field->type()).fields(), depth + 1);
}

}  // namespace

std::optional<Route> find_route(const arrow::Schema& schema, std::string_view key) {
  Route route;
  if (!follow_fields(schema.fields(), key, route)) return std::nullopt;
  for (const arrow::FieldVector* fields = &schema.fields(); route.through_structs < route.steps.size();) {
    const arrow::DataType& type = *(*fields)[route.steps[route.through_structs++].index]->type();
    if (type.id() != arrow::Type::STRUCT) break;
    fields = &type.fields();
  }
  return route;
}

const arrow::DataType& plain_type(const arrow::DataType& type) {
  for (const arrow::DataType* inner = &type;;) {
    switch (inner->id()) {
      case arrow::Type::DICTIONARY: inner = static_cast<const arrow::DictionaryType*>(inner)->value_type().get(); break;
      case arrow::Type::RUN_END_ENCODED:
        inner = static_cast<const arrow::RunEndEncodedType*>(inner)->value_type().get();
        break;
      case arrow::Type::EXTENSION: inner = static_cast<const arrow::ExtensionType*>(inner)->storage_type().get(); break;
      default: return *inner;
    }
  }
}

bool holds_json(const arrow::Field& field) {
  if (field.type()->id() == arrow::Type::EXTENSION)
    return static_cast<const arrow::ExtensionType&>(*field.type()).extension_name() == "arrow.json";
  if (!field.HasMetadata()) return false;
  const int index = field.metadata()->FindKey(encoding_key);
  return index >= 0 && field.metadata()->value(index) == json_encoding;
}

std::vector<std::string> keys_in(const Selection& selection) {
  std::vector<std::string> keys = selection.texts;
  for (const Selection::Object& object : selection.objects)
    keys.insert(keys.end(), object.keys.begin(), object.keys.end());
  return keys;
}

std::vector<std::string> TableWithSchema::keys() const {
  std::vector<std::string> all;
  add_keys(schema_->fields(), "", all);
  return all;
}

Column TableWithSchema::find(const std::string& key) const {
  const std::optional<Route> route = find_route(*schema_, key);
  if (!route) return {};
  const arrow::DataType& type = plain_type(*route->field->type());
  using Kind = Column::Kind;
  if (holds_json(*route->field)) return {Kind::json, "JSON"};
  if (is_text_type(type.id())) return {Kind::text, type.ToString()};
  if (is_list_type(type.id())) return {Kind::list, "list"};
  const bool has_members = type.id() == arrow::Type::STRUCT || type.id() == arrow::Type::MAP;
  return {has_members ? Kind::object : Kind::scalar, type.name()};
}

void TableWithSchema::set_schema(std::shared_ptr<arrow::Schema> schema) {
  check_depth(schema->fields(), 1);
  schema_ = std::move(schema);
}

}  // namespace flowtrain::columnar
