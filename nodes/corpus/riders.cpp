#include "nodes/corpus/riders.h"

#include <algorithm>

#include "nodes/common/json.h"
#include "nodes/common/text/json_string.h"
#include "nodes/corpus/blocks.h"

namespace flowtrain {
namespace {

/// The length of the JSON string that `text` begins with.
size_t string_length(std::string_view text) {
  for (size_t quote = 0;;) {
    quote = text.find('"', quote + 1);
    if (quote == std::string_view::npos) return text.size();
    if ((quote - text.find_last_not_of('\\', quote - 1)) % 2 == 1) return quote + 1;
  }
}

/// Takes a key or a value off the front of `text`, with the spaces and marks before it.
std::string_view take_value(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n,:")));
  size_t end = 0;
  for (int depth = 0; end < text.size();) {
    const char mark = text[end];
    if (depth == 0 && (mark == ',' || mark == ':' || mark == '}' || is_ascii_space(mark))) break;
    depth += static_cast<int>(mark == '{' || mark == '[') - static_cast<int>(mark == '}' || mark == ']');
    end += mark == '"' ? string_length(text.substr(end)) : 1;
  }
  const std::string_view value = text.substr(0, end);
  text.remove_prefix(end);
  return value;
}

}  // namespace

void remove_riders(RecordBlock& block) {
  if (block.text.find(rider_separator) == std::string::npos) return;
  const RecordBlock input = take_records(block);
  for (size_t record = 0; record < input.size(); ++record) block.add(own_fields(input[record]), input.numbers[record]);
  block.trim();
}

std::string_view riders_of(std::string_view record) {
  return record.substr(std::min(record.size(), own_fields(record).size() + 1));
}

void for_each_member(std::string_view object, const std::function<void(std::string_view, std::string_view)>& visit) {
  const size_t open = object.find_first_not_of(" \t\r\n");
  if (open == std::string_view::npos || object[open] != '{') return;
  object.remove_prefix(open + 1);
  for (std::string_view key = take_value(object); key.size() >= 2; key = take_value(object)) {
    const std::string_view value = take_value(object);
    if (key.find('\\') == std::string_view::npos) {
      visit(key.substr(1, key.size() - 2), value);
    } else {
      visit(text_of_value(key), value);
    }
  }
}

std::optional<std::string_view> find_member(std::string_view object, std::string_view key) {
  std::optional<std::string_view> found;
  for_each_member(object, [&](std::string_view name, std::string_view value) {
    if (name == key) {
      found = value;
    } else if (!found && key.starts_with(name) && key[name.size()] == '.') {
      found = find_member(value, key.substr(name.size() + 1));
    }
  });
  return found;
}

std::string text_of_value(std::string_view value) {
  if (value == "null") return {};
  if (value.size() < 2 || value[0] != '"') return std::string(value);
  const std::string_view inner = value.substr(1, value.size() - 2);
  if (inner.find('\\') == std::string_view::npos) return std::string(inner);
  // Half of a surrogate pair is no text, and keeps its spelling.
  const nlohmann::json parsed = nlohmann::json::parse(value, nullptr, false);
  return parsed.is_string() ? parsed.get<std::string>() : std::string(inner);
}

void append_json_key(std::string& object, std::string_view key) {
  if (object.back() != '{') object += ',';
  append_json_string(object, key);
  object += ':';
}

}  // namespace flowtrain
