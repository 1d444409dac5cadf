#include "nodes/corpus/parse/json_fields.h"

#include <simdjson.h>
#include <utility>

#include "nodes/common/text/regex.h"
#include "nodes/common/text/utf8.h"
#include "nodes/corpus/chat.h"
#include "nodes/corpus/convert/row_tag.h"
#include "nodes/corpus/dataset.h"
#include "nodes/corpus/parse/field_template.h"
#include "nodes/corpus/parse/json_turns.h"
#include "nodes/corpus/source/chunk.h"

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

/// The string, bracket, mark or bare word that `line` begins with.
std::string_view first_token(std::string_view line) {
  if (line[0] != '"') return line.substr(0, std::clamp<size_t>(line.find_first_of("\"{}[],: \t"), 1, line.size()));
  size_t length = 1;
  while (length < line.size() && line[length] != '"') length += line[length] == '\\' ? 2 : 1;
  return line.substr(0, length + 1);
}

/// The line with 0 for each number that simdjson has no type for: a long integer, or Python's NaN and Infinity.
void zero_odd_numbers(std::string_view line, std::string& out) {
  for (std::string_view token; !line.empty(); line.remove_prefix(token.size())) {
    token = first_token(line);
    const std::string_view number = token.substr(token[0] == '-' ? 1 : 0);
    const bool long_integer = number.size() > 18 && number.find_first_not_of("0123456789") == std::string_view::npos;
    out += long_integer || number == "NaN" || number == "Infinity" ? "0" : token;
  }
}

/// The line with its structure and its sound strings. A flawed string becomes null, or as a key one that is empty.
/// Every bare word becomes 0, and so does what is nested deeper than any key of a job leads.
void blank_flaws(std::string_view line, simdjson::dom::parser& parser, std::string& out) {
  constexpr int deepest = 256;
  int depth = 0;
  for (std::string_view token; !line.empty(); line.remove_prefix(token.size())) {
    token = first_token(line);
    const bool opens = token == "{" || token == "[";
    depth += opens ? 1 : 0;
    const bool too_deep = depth > deepest;
    depth -= token == "}" || token == "]" ? 1 : 0;
    if (too_deep) {
      out += opens && depth == deepest + 1 ? "0" : "";
    } else if (token[0] != '"') {
      out += std::string_view("{}[],: \t\r").find(token) != std::string_view::npos ? token : "0";
    } else if (parser.parse(token.data(), token.size(), false).error() == simdjson::SUCCESS) {
      out += token;
    } else {
      const size_t next = line.find_first_not_of(" \t", token.size());
      out += next != std::string_view::npos && line[next] == ':' ? "\"\"" : "null";
    }
  }
}

/// Gives the strings under the keys that `numbered_key` makes. Returns false if one of them was flawed.
bool read_numbered(simdjson::dom::object object, std::vector<std::string_view>& fields) {
  fields.clear();
  for (const auto [key, value] : object) {
    const size_t number = convert::number_in_key(key);
    if (number == 0) continue;
    fields.resize(std::max(fields.size(), number));
    if (value.get(fields[number - 1]) != simdjson::SUCCESS) return false;
  }
  return !fields.empty();
}

}  // namespace

struct JsonFields::State {
  /// A key, or a template whose parts are in turn plain text and keys.
  struct Field {
    std::string pointer;
    std::vector<std::string> parts;
    std::string filled;
  };

  State(const std::vector<std::string>& wanted, const Options& given)
      : keys(wanted), options(given), chat({given.keeps_empty, given.is_prompt, given.keeps_whole_chats}) {}

  static bool find(simdjson::dom::object object, const std::string& key, const std::string& pointer,
                   simdjson::dom::element& value) {
    return object.at_key(key).get(value) == simdjson::SUCCESS ||
           object.at_pointer(pointer).get(value) == simdjson::SUCCESS;
  }

  /// Fills in a template. A number is written as JSON has it, and a null is no text unless the line was mended.
  static bool fill(simdjson::dom::object object, bool mended, Field& field) {
    field.filled = field.parts[0];
    for (size_t index = 1; index < field.parts.size(); index += 2) {
      simdjson::dom::element value;
      std::string_view text;
      if (!find(object, field.parts[index], pointer_to(field.parts[index]), value)) return false;
      if (value.get(text) != simdjson::SUCCESS && (mended || value.is_array() || value.is_object())) return false;
      field.filled += value.is_string() || value.is_null() ? text : simdjson::minify(value);
      field.filled += field.parts[index + 1];
    }
    return true;
  }

  std::optional<Drop> read_chat(simdjson::dom::object object, std::vector<std::string_view>& out) {
    chat.clear();
    for (size_t index = 0; index < keys.size(); ++index) {
      simdjson::dom::element value;
      simdjson::dom::array turns;
      const bool found = find(object, keys[index], fields[index].pointer, value);
      std::string_view text;
      const bool is_text = found && value.get(text) == simdjson::SUCCESS;
      if (index == 0 && keys.size() > 1 && keys[0] == "system" && !(found && value.is_array())) {
        chat.add_system(text);
        continue;
      }
      // A table holds a list as its JSON.
      const bool listed = is_text && names_a_chat(keys[index])
                              ? inner.parse(text.data(), text.size()).get(turns) == simdjson::SUCCESS
                              : found && value.get(turns) == simdjson::SUCCESS;
      if (!listed) return Drop::missing_field;
      if (const std::optional<Drop> fault = chat.add(turns)) return fault;
    }
    out.resize(1);
    return chat.finish(out[0]);
  }

  const std::vector<std::string>& keys;
  Options options;
  ChatBuilder chat;
  std::vector<Field> fields;
  simdjson::dom::parser parser;
  simdjson::dom::parser inner;  ///< This parses the JSON within a string.
  std::string mended;
  bool is_standard = true;  ///< The last line needed no mending.
};

JsonFields::Options JsonFields::Options::of(const Dataset& dataset) {
  return {.mends = dataset.mends_json,
          .reads_chats = dataset.reads_chats,
          .keeps_empty = dataset.keep_empty,
          .keeps_whole_chats = dataset.keeps_whole_chats};
}

JsonFields::JsonFields(const std::vector<std::string>& keys, const Options& options)
    : state_(std::make_unique<State>(keys, options)) {
  for (const std::string& key : keys) state_->fields.push_back({pointer_to(key), parse_field_template(key)});
}

JsonFields::~JsonFields() = default;

std::optional<Drop> JsonFields::read(std::string_view line, std::vector<std::string_view>& fields) {
  State& state = *state_;
  simdjson::dom::object object;
  simdjson::error_code error = state.parser.parse(line.data(), line.size(), false).get(object);
  const auto parse_mended = [&](const auto& mend) {
    if (error == simdjson::SUCCESS || error == simdjson::MEMALLOC) return false;
    state.mended.clear();
    state.mended.reserve(line.size() + simdjson::SIMDJSON_PADDING);
    mend();
    state.mended.reserve(state.mended.size() + simdjson::SIMDJSON_PADDING);
    error = state.parser.parse(state.mended).get(object);
    return true;
  };
  const bool mended = parse_mended([&] { zero_odd_numbers(line, state.mended); });
  state.is_standard = !mended;
  const bool flawed = state.options.mends && parse_mended([&] { blank_flaws(line, state.parser, state.mended); });
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  const auto flaw = [&] { return is_utf8(line) ? Drop::bad_json : Drop::bad_utf8; };
  if (error != simdjson::SUCCESS) return flaw();

  if (state.keys.empty()) return read_numbered(object, fields) ? std::nullopt : std::optional(flaw());
  fields.resize(state.keys.size());
  for (size_t field = 0; field < fields.size(); ++field) {
    if (object.at_key(state.keys[field]).get(fields[field]) == simdjson::SUCCESS) {
      const bool holds_turns =
          state.options.reads_chats && fields[field].starts_with("[{") && names_a_chat(state.keys[field]);
      if (holds_turns) return state.read_chat(object, fields);
      continue;
    }
    State::Field& own = state.fields[field];
    if (own.parts.empty() && object.at_pointer(own.pointer).get(fields[field]) == simdjson::SUCCESS) continue;
    if (!own.parts.empty() && State::fill(object, mended, own)) {
      fields[field] = own.filled;
      continue;
    }
    const std::optional<Drop> fault = state.options.reads_chats ? state.read_chat(object, fields) : Drop::missing_field;
    return fault && flawed ? flaw() : fault;
  }
  return std::nullopt;
}

bool JsonFields::make_standard(std::string& part) const {
  if (state_->is_standard) return true;
  if (!is_utf8(part)) return false;
  static const Regex sound(
      R"re(\A(?:[][{},: \t\r]|true|false|null|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|)re"
      R"re("(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+")\z)re");
  const std::string given = std::exchange(part, {});
  bool is_sound = true;
  for (std::string_view rest = given; !rest.empty();) {
    std::string_view token = first_token(rest);
    rest.remove_prefix(token.size());
    if (token == "NaN" || token == "Infinity" || token == "-Infinity") token = "null";
    is_sound = is_sound && sound.find(token);
    part += token;
  }
  return is_sound;
}

}  // namespace flowtrain
