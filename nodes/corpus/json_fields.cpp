#include "nodes/corpus/json_fields.h"

#include <simdjson.h>

#include "nodes/corpus/chunk.h"
#include "nodes/corpus/utf8.h"

namespace flowtrain {
namespace {

static_assert(Bytes::spare >= simdjson::SIMDJSON_PADDING);

/// As RFC 6901 spells it.
std::string pointer_to(std::string_view key) {
  std::string pointer = "/";
  for (const char letter : key) {
    pointer += letter == '.' ? "/" : letter == '/' ? "~1" : letter == '~' ? "~0" : std::string(1, letter);
  }
  return pointer;
}

/// The line with 0 for each number that simdjson has no type for: a long integer, or Python's NaN and Infinity.
void zero_odd_numbers(std::string_view line, std::string& out) {
  out.clear();
  for (size_t length = 0; !line.empty(); line.remove_prefix(length)) {
    if (line[0] == '"') {
      for (length = 1; length < line.size() && line[length] != '"';) length += line[length] == '\\' ? 2 : 1;
      length = std::min(length + 1, line.size());
    } else {
      length = std::clamp<size_t>(line.find_first_of("\"{}[],: \t"), 1, line.size());
    }
    const std::string_view token = line.substr(0, length);
    const std::string_view number = token.substr(token[0] == '-' ? 1 : 0);
    const bool long_integer = number.size() > 18 && number.find_first_not_of("0123456789") == std::string_view::npos;
    out += long_integer || number == "NaN" || number == "Infinity" ? "0" : token;
  }
}

}  // namespace

struct JsonFields::State {
  explicit State(const std::vector<std::string>& wanted) : keys(wanted) {}

  const std::vector<std::string>& keys;
  std::vector<std::string> pointers;
  simdjson::dom::parser parser;
  std::string mended;
};

JsonFields::JsonFields(const std::vector<std::string>& keys) : state_(std::make_unique<State>(keys)) {
  for (const std::string& key : keys) state_->pointers.push_back(pointer_to(key));
}

JsonFields::~JsonFields() = default;

std::optional<Drop> JsonFields::read(std::string_view line, std::vector<std::string_view>& fields) {
  State& state = *state_;
  simdjson::dom::object object;
  simdjson::error_code error = state.parser.parse(line.data(), line.size(), false).get(object);
  if (error != simdjson::SUCCESS && error != simdjson::MEMALLOC) {
    if (!is_utf8(line)) return Drop::bad_utf8;
    zero_odd_numbers(line, state.mended);
    state.mended.reserve(state.mended.size() + simdjson::SIMDJSON_PADDING);
    error = state.parser.parse(state.mended).get(object);
  }
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  if (error != simdjson::SUCCESS) return Drop::bad_json;

  fields.resize(state.keys.size());
  for (size_t field = 0; field < fields.size(); ++field) {
    if (object.at_key(state.keys[field]).get(fields[field]) == simdjson::SUCCESS) continue;
    if (object.at_pointer(state.pointers[field]).get(fields[field]) != simdjson::SUCCESS) return Drop::missing_field;
  }
  return std::nullopt;
}

}  // namespace flowtrain
