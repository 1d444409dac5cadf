#include "nodes/vocabulary/jinja/printing.h"

#include <fmt/core.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/operators.h"
#include "nodes/vocabulary/jinja/strings.h"
#include "nodes/vocabulary/jinja/template.h"

namespace flowtrain::jinja {
namespace {

std::string real_text(double number) {
  if (std::isnan(number)) return "nan";
  std::string text = fmt::format("{}", number);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

bool is_printable(uint32_t code) {
  return code == ' ' || (U_GET_GC_MASK(static_cast<UChar32>(code)) & (U_GC_C_MASK | U_GC_Z_MASK)) == 0;
}

void print_quoted(std::string& text, std::string_view rest) {
  const auto has = [&](char byte) { return rest.find(byte) != std::string_view::npos; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  append(text, quote);
  while (!rest.empty()) {
    const std::string_view character = take_first(rest);
    const uint32_t code = code_of(character);
    if (character == quote || code == '\\') append(text, "\\");
    if (is_printable(code)) {
      append(text, character);
    } else if (code == '\n' || code == '\r' || code == '\t') {
      append(text, code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t");
    } else if (code < 0x100) {
      append(text, fmt::format("\\x{:02x}", code));
    } else {
      append(text, code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code));
    }
  }
  append(text, quote);
}

/// Appends what Python's repr() gives.
void print_literal(std::string& text, const Value& value) {
  if (value.is_markup()) refuse("quoting a string that is marked safe");
  if (value.is_string()) return print_quoted(text, value.text());
  if (!value.is_defined()) return append(text, "Undefined");
  print(text, value);
}

void print_items(std::string& text, const Value& value, std::string_view open, std::string_view close) {
  append(text, open);
  for (size_t i = 0; i < value.items().size(); ++i) {
    if (i > 0) append(text, ", ");
    print_literal(text, value.items()[i]);
    if (value.kind() != Kind::dict) continue;
    append(text, ": ");
    print_literal(text, value.values()[i]);
  }
  append(text, close);
}

class JsonWriter {
 public:
  JsonWriter(std::string& text, const JsonStyle& style) : text_(text), style_(style) {}

  void write(const Value& value, int depth) {
    switch (value.kind()) {
      case Kind::none: return append(text_, "null");
      case Kind::boolean: return append(text_, value.integer() != 0 ? "true" : "false");
      case Kind::integer: return print(text_, value);
      case Kind::real:
        if (std::isfinite(value.real())) return print(text_, value);
        return append(text_, std::isnan(value.real()) ? "NaN" : value.real() < 0 ? "-Infinity" : "Infinity");
      case Kind::string: return write_string(value.text());
      case Kind::list:
      case Kind::tuple:
      case Kind::dict: return write_container(value, depth);
      default: reject_type("a value that JSON can hold", value);
    }
  }

 private:
  void write_string(std::string_view rest) {
    const auto needs_escape = [&](unsigned char byte) {
      return byte < ' ' || byte == '"' || byte == '\\' || (style_.ascii_only && byte > '~');
    };
    append(text_, "\"");
    while (true) {
      const size_t plain = std::ranges::find_if(rest, needs_escape) - rest.begin();
      append(text_, rest.substr(0, plain));
      rest.remove_prefix(plain);
      if (rest.empty()) break;
      write_escape(code_of(take_first(rest)));
    }
    append(text_, "\"");
  }

  void write_escape(uint32_t code) {
    constexpr std::u32string_view short_codes = U"\"\\\b\f\n\r\t";
    if (const size_t place = short_codes.find(code); place != std::u32string_view::npos) {
      append(text_, std::string{'\\', "\"\\bfnrt"[place]});
    } else if (code < 0x10000) {
      append(text_, fmt::format("\\u{:04x}", code));
    } else {
      write_escape(0xd800 + ((code - 0x10000) >> 10));
      write_escape(0xdc00 + (code & 0x3ff));
    }
  }

  void write_key(const Value& key) {
    if (!key.is_string() && !key.is_number() && !key.is_none()) reject_type("a key that JSON can hold", key);
    write_string(key.is_string() ? std::string(key.text()) : to_json(key, {}));
    append(text_, style_.key_separator);
  }

  void write_container(const Value& value, int depth) {
    const bool is_dict = value.kind() == Kind::dict;
    const std::span<const Value> items = value.items();
    std::vector<size_t> order(items.size());
    std::iota(order.begin(), order.end(), 0);
    if (is_dict && style_.sort_keys) {
      std::ranges::stable_sort(order, [&](size_t a, size_t b) { return std::is_lt(order_of(items[a], items[b])); });
    }
    append(text_, is_dict ? "{" : "[");
    for (const size_t place : order) {
      if (place != order.front()) append(text_, style_.item_separator);
      break_line(depth + 1);
      if (is_dict) write_key(items[place]);
      write(is_dict ? value.values()[place] : items[place], depth + 1);
    }
    if (!items.empty()) break_line(depth);
    append(text_, is_dict ? "}" : "]");
  }

  void break_line(int depth) {
    if (!style_.indent) return;
    append(text_, "\n");
    for (int i = 0; i < depth; ++i) append(text_, *style_.indent);
  }

  std::string& text_;
  const JsonStyle& style_;
};

}  // namespace

void print(std::string& text, const Value& value) {
  switch (value.kind()) {
    case Kind::undefined: return;
    case Kind::none: return append(text, "None");
    case Kind::boolean: return append(text, value.integer() != 0 ? "True" : "False");
    case Kind::integer: return append(text, std::to_string(value.integer()));
    case Kind::real: return append(text, real_text(value.real()));
    case Kind::string: return append(text, value.text());
    case Kind::list: return print_items(text, value, "[", "]");
    case Kind::tuple: return print_items(text, value, "(", value.items().size() == 1 ? ",)" : ")");
    case Kind::dict: return print_items(text, value, "{", "}");
    default: refuse("printing " + describe(value));
  }
}

Value to_text(const Value& value) {
  if (value.is_string()) return value;
  std::string text;
  print(text, value);
  return text;
}

Value to_markup(const Value& value) {
  return value.is_markup() ? value : Value(escape_html(to_text(value).text())).with_markup(true);
}

std::string to_json(const Value& value, const JsonStyle& style) {
  std::string text;
  JsonWriter(text, style).write(value, 0);
  return text;
}

Value format_percent(const Value& pattern, const Value& operand) {
  if (pattern.is_markup()) refuse("formatting a string that is marked safe");
  std::span<const Value> left = operand.kind() == Kind::tuple ? operand.items() : std::span(&operand, 1);
  std::string text;
  std::string_view rest = pattern.text();
  for (size_t place = 0; (place = rest.find('%')) != std::string_view::npos;) {
    append(text, rest.substr(0, place));
    rest.remove_prefix(place + 1);
    if (rest.empty()) throw Rejected("the format ends with %");
    const std::string_view letter = take_first(rest);
    if (letter == "%") {
      append(text, letter);
      continue;
    }
    if (!is_among(letter, "s r d")) refuse(fmt::format("the format `%{}`", letter));
    if (left.empty()) throw Rejected("the format has too few arguments");
    const Value& value = left.front();
    left = left.subspan(1);
    if (letter == "s") print(text, value);
    if (letter == "r") print_literal(text, value);
    if (letter == "d") print(text, value.kind() == Kind::real ? whole_part(value.real()) : whole_of(value));
  }
  // Python lets an operand go unused if it might be a mapping.
  const Kind kind = operand.kind();
  const bool may_be_unused = kind == Kind::dict || kind == Kind::list || kind == Kind::range || !operand.is_defined();
  if (!left.empty() && !may_be_unused) throw Rejected("the format has too many arguments");
  append(text, rest);
  return text;
}

}  // namespace flowtrain::jinja
