#pragma once

// A field template, such as "{instruction}\n{input}", makes one field of several keys of a record.

#include <string>
#include <string_view>
#include <vector>

namespace flowtrain {

/// Returns the template's parts, which are in turn plain text and keys. A doubled brace is a plain one. There are no
/// parts if `field` has no pair of braces, and so is a key itself. Throws std::invalid_argument with the cause.
std::vector<std::string> parse_field_template(std::string_view field);

/// Returns the keys that the fields read, with those inside templates, once each.
std::vector<std::string> keys_read_by(const std::vector<std::string>& fields);

}  // namespace flowtrain
