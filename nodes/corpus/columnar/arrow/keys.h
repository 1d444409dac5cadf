#pragma once

// A dotted key is followed here through a schema, to the column that it names.

#include <arrow/type.h>

#include <optional>

#include "nodes/corpus/columnar/plugin.h"

namespace flowtrain::columnar {

/// The way from a row to one of its values.
struct Route {
  struct Step {
    int64_t index = 0;  ///< A field of a struct, or a place in a list.
    std::string key;    ///< A key of a map.
  };

  std::vector<Step> steps;  ///< The first is a column of the schema.
  /// How many of the first steps choose a field. Those after them begin at a list or a map.
  size_t through_structs = 0;
  std::shared_ptr<arrow::Field> field;
};

std::optional<Route> find_route(const arrow::Schema& schema, std::string_view key);

/// The type of the values themselves, under any dictionary, run ends or extension.
const arrow::DataType& plain_type(const arrow::DataType& type);
/// Whether the field's strings are JSON text, by Arrow's extension type or by the mark of our own writer.
bool holds_json(const arrow::Field& field);
/// Every key of the selection.
std::vector<std::string> keys_in(const Selection& selection);

/// The part of a Table that its schema answers.
class TableWithSchema : public Table {
 public:
  std::vector<std::string> names() const override { return schema_->field_names(); }
  std::vector<std::string> keys() const override;
  Column find(const std::string& key) const override;

 protected:
  /// Throws Damaged if the columns nest too deeply.
  void set_schema(std::shared_ptr<arrow::Schema> schema);
  const arrow::Schema& schema() const { return *schema_; }

 private:
  std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace flowtrain::columnar
