// This file holds the filters that take one string or one number, or a value of any kind.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/jinja/builtins.h"
#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/operators.h"
#include "nodes/vocabulary/jinja/printing.h"
#include "nodes/vocabulary/jinja/strings.h"

namespace flowtrain::jinja {
namespace {

Value default_filter(const Value& input, const Arguments& arguments) {
  const auto [otherwise, if_false] = arguments.match("default_value", "boolean");
  if (input.is_defined() && (!is_set(if_false) || is_true(input))) return input;
  return otherwise ? *otherwise : "";
}

Value string_filter(const Value& input, const Arguments& arguments) {
  arguments.match();
  return to_text(input);
}

Value safe_filter(const Value& input, const Arguments& arguments) {
  return string_filter(input, arguments).with_markup(true);
}

Value escape_filter(const Value& input, const Arguments& arguments) {
  return to_markup(string_filter(input, arguments));
}

Value trim_filter(const Value& input, const Arguments& arguments) {
  const auto [characters] = arguments.match("chars");
  Value whole = to_text(input);
  const std::string_view text =
      is_given(characters) ? strip(whole.text(), Ends::both, text_of(*characters)) : strip(whole.text(), Ends::both);
  if (text.size() == whole.text().size()) return whole;
  return Value(text).with_markup(input.is_markup());
}

template <std::string (*Change)(std::string_view)>
Value case_filter(const Value& input, const Arguments& arguments) {
  return Value(Change(string_filter(input, arguments).text())).with_markup(input.is_markup());
}

/// Unlike the method of the same name, this begins a word only after white space, a hyphen or an opening bracket.
Value title_filter(const Value& input, const Arguments& arguments) {
  const Value whole = string_filter(input, arguments);
  std::string result;
  std::string word;
  for (std::string_view rest = whole.text(); !rest.empty();) {
    const std::string_view character = take_first(rest);
    append(word, character);
    if (!rest.empty() && !is_space(code_of(character)) && !is_among(character, "- ( [ { <")) continue;
    std::string_view tail = word;
    append(result, to_upper(take_first(tail)));
    append(result, to_lower(tail));
    word.clear();
  }
  return result;
}

Value replace_filter(const Value& input, const Arguments& arguments) {
  const auto [old, fresh, count] = arguments.match("old", "new", "count");
  return replace(to_text(input).text(), to_text(required(old)).text(), to_text(required(fresh)).text(),
                 is_given(count) ? whole_of(*count) : -1);
}

/// A width is either a number of spaces or the very text to indent by.
Value indentation_of(const Value& width) {
  return width.is_string() ? width : apply_operator(Operator::multiply, " ", whole_of(width));
}

Value indent_filter(const Value& input, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.match("width", "first", "blank");
  const Value margin = indentation_of(width ? *width : 4);
  if (margin.is_markup()) refuse("indenting by a string that is marked safe");
  const std::string whole = std::string(text_of(input)) + '\n';
  const std::vector<std::string_view> lines = split_lines(whole, false);
  std::string text;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) append(text, "\n");
    if (i == 0 ? is_set(first) : !lines[i].empty() || is_set(blank)) append(text, margin.text());
    append(text, lines[i]);
  }
  return Value(std::move(text)).with_markup(input.is_markup());
}

Value format_filter(const Value& input, const Arguments& arguments) {
  if (!arguments.names.empty()) refuse("`format` with named arguments");
  const std::span<const Value> values = arguments.positional;
  return format_percent(to_text(input), Value::sequence(Kind::tuple, {values.begin(), values.end()}));
}

Value tojson_filter(const Value& input, const Arguments& arguments) {
  const auto [ascii_only, indent, separators, sort_keys] =
      arguments.match("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style;
  style.ascii_only = is_set(ascii_only);
  style.sort_keys = is_set(sort_keys);
  if (is_given(indent) && !input.is_string()) {
    style.indent = indentation_of(*indent).text();
    style.item_separator = ",";
    Budget::spend_on(*style.indent);
  }
  const Value pair = is_given(separators) ? iterate(*separators) : Value();
  if (is_given(separators)) {
    if (pair.items().size() != 2) reject_type("two separators", *separators);
    style.item_separator = text_of(pair.items()[0]);
    style.key_separator = text_of(pair.items()[1]);
  }
  return to_json(input, style);
}

/// Reads a number as Python's int() or float() does. Gives none if the text is not such a number.
template <class Number>
std::optional<Number> read_number(std::string_view text) {
  Budget::spend(text.size());
  text = strip(text, Ends::both);
  if (text.find_first_of("0123456789") != std::string_view::npos && text.find('_') != std::string_view::npos) {
    refuse("reading a number that has `_` in it");
  }
  if (!std::ranges::all_of(text, is_ascii)) refuse("reading a number from text that is not ASCII");
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::invalid_argument || end != text.data() + text.size() || text.ends_with(')')) return {};
  if (error != std::errc()) refuse("a number of more than 64 bits");
  return number;
}

std::optional<double> to_real(const Value& input) {
  if (!input.is_defined()) reject_type("a number", input);
  if (input.is_number()) return input.real();
  return input.is_string() ? read_number<double>(input.text()) : std::nullopt;
}

Value int_filter(const Value& input, const Arguments& arguments) {
  const auto [otherwise, base] = arguments.match("default", "base");
  if (base && !are_equal(*base, 10)) refuse("`int` with a base other than 10");
  if (input.is_whole()) return input.integer();
  if (const auto whole = input.is_string() ? read_number<int64_t>(input.text()) : std::nullopt) return *whole;
  if (const auto real = to_real(input); real && !std::isnan(*real)) return whole_part(*real);
  return otherwise ? *otherwise : 0;
}

Value float_filter(const Value& input, const Arguments& arguments) {
  const auto [otherwise] = arguments.match("default");
  if (const auto real = to_real(input)) return Value(*real);
  return otherwise ? *otherwise : Value(0.0);
}

Value abs_filter(const Value& input, const Arguments& arguments) {
  arguments.match();
  if (input.kind() == Kind::real) return Value(std::abs(input.real()));
  return apply_operator(Operator::multiply, input, whole_of(input) < 0 ? -1 : 1);
}

constexpr auto scalar_filters = std::to_array<NamedBuiltin>({
    {"default", default_filter},
    {"d", default_filter},
    {"string", string_filter},
    {"safe", safe_filter},
    {"escape", escape_filter},
    {"e", escape_filter},
    {"trim", trim_filter},
    {"lower", case_filter<to_lower>},
    {"upper", case_filter<to_upper>},
    {"capitalize", case_filter<capitalize>},
    {"title", title_filter},
    {"replace", replace_filter},
    {"indent", indent_filter},
    {"format", format_filter},
    {"tojson", tojson_filter},
    {"int", int_filter},
    {"float", float_filter},
    {"abs", abs_filter},
});

}  // namespace

Builtin find_filter(std::string_view name) {
  const Builtin scalar = find_builtin(scalar_filters, name);
  return scalar ? scalar : find_sequence_filter(name);
}

}  // namespace flowtrain::jinja
