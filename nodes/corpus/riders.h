#pragma once

// A record's riders are the other keys or columns of its row, for a `threshold` to read or a `[write]` to pass on. They
// follow its fields and `rider_separator`, as one JSON object whose values are spelled as the file spelled them.

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace flowtrain {

struct RecordBlock;

void remove_riders(RecordBlock& block);

/// The JSON object of a record's riders, or nothing.
std::string_view riders_of(std::string_view record);

/// Calls `visit` with each member of a JSON object: its key without escapes, and its value as it is spelled.
void for_each_member(std::string_view object, const std::function<void(std::string_view, std::string_view)>& visit);
/// The spelling of the value under a key. The key's dots lead into objects, unless a member has them in its name.
std::optional<std::string_view> find_member(std::string_view object, std::string_view key);
/// The text of a JSON string, or the spelling of any other value. A null has no text.
std::string text_of_value(std::string_view value);

/// Appends `"key":` to a JSON object that is still open, after a comma if it has members.
void append_json_key(std::string& object, std::string_view key);

}  // namespace flowtrain
