#include "nodes/corpus/columnar/arrow/rows.h"

namespace flowtrain::columnar {

BatchCells::BatchCells(const arrow::Schema& schema, const Selection& selection) {
  for (const std::string& key : selection.texts) texts_.push_back(find_route(schema, key));
  for (const Selection::Object& wanted : selection.objects) {
    Object& object = objects_.emplace_back(Object{.writer = JsonWriter(wanted.binary_is_text)});
    for (const std::string& key : wanted.keys) {
      Member& member = object.members.emplace_back(Member{.route = find_route(schema, key).value()});
      JsonWriter::append_string(member.label, key);
      member.label += ':';
    }
  }
}

void BatchCells::set_batch(const std::shared_ptr<arrow::RecordBatch>& batch) {
  columns_ = batch ? batch->columns() : arrow::ArrayVector();
  rows_ = batch ? batch->num_rows() : 0;
  row_ = -1;
}

std::optional<std::string_view> BatchCells::text(size_t cell) const {
  const Route& route = texts_[cell].value();
  return bytes_of(value_at(*columns_[route.steps[0].index], row_, route).value_or(Value()));
}

void BatchCells::append_object(size_t object, std::string& out) {
  out += '{';
  const size_t start = out.size();
  for (const auto& [label, route] : objects_[object].members) {
    const std::optional<Value> value = value_at(*columns_[route.steps[0].index], row_, route);
    if (!value) continue;
    if (out.size() > start) out += ',';
    objects_[object].writer.append(out += label, *value, *route.field);
  }
  out += '}';
}

}  // namespace flowtrain::columnar
