#pragma once

// The values of Arrow's arrays are found here, and written as text or as JSON.

#include <arrow/array.h>
#include <simdjson.h>

#include "nodes/corpus/columnar/arrow/keys.h"

namespace flowtrain::columnar {

/// One value of an array that is neither a dictionary, a run, a union nor an extension. A null has no array.
struct Value {
  const arrow::Array* array = nullptr;
  int64_t index = 0;
};

/// Follows the route's later steps from a row of the column that its first step names. Returns none where a list is too
/// short, a map lacks the key, or a null stands in the way.
std::optional<Value> value_at(const arrow::Array& column, int64_t row, const Route& route);

/// The bytes of a string or a binary value, or none for any other.
std::optional<std::string_view> bytes_of(Value value);

/// Appends bytes to the text of some Cells, as far as its limit.
inline void append_bounded(std::string& out, std::string_view bytes) {
  if (out.size() <= Cells::most_bytes) out += bytes.substr(0, Cells::most_bytes + 1 - out.size());
}

/// Writes values as JSON. Times are strings of ISO 8601, durations are counts, and numbers that are not finite are
/// null. Not thread-safe.
class JsonWriter {
 public:
  explicit JsonWriter(bool binary_is_text) : binary_is_text_(binary_is_text) {}

  /// `field` describes the value.
  void append(std::string& out, Value value, const arrow::Field& field);
  static void append_string(std::string& out, std::string_view text);

 private:
  void append_bytes(std::string& out, Value value, const arrow::Field& field);
  void append_struct(std::string& out, Value value);
  void append_map(std::string& out, Value value);

  bool binary_is_text_;
  simdjson::dom::parser parser_;
};

}  // namespace flowtrain::columnar
