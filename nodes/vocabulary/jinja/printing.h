#pragma once

// These functions write values as Python does. They refuse a value whose text in Python holds an address, or tells of
// Python's own types.

#include <optional>

#include "nodes/vocabulary/jinja/value.h"

namespace flowtrain::jinja {

/// Appends what Python's str() gives.
void print(std::string& text, const Value& value);
/// The same as a string value. A string is returned as it is.
Value to_text(const Value& value);
/// The text of the value as markup, escaped for HTML unless it is markup already.
Value to_markup(const Value& value);

/// The options of Python's json.dumps().
struct JsonStyle {
  bool ascii_only = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
};

std::string to_json(const Value& value, const JsonStyle& style);

/// Python's `pattern % operand`, for %s, %r, %d and %%.
Value format_percent(const Value& pattern, const Value& operand);

}  // namespace flowtrain::jinja
