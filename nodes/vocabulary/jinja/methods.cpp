// This file holds the methods of strings, lists and dicts. The sandbox allows none that changes its object.

#include <fmt/core.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <charconv>

#include "nodes/vocabulary/jinja/builtins.h"
#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/operators.h"
#include "nodes/vocabulary/jinja/printing.h"
#include "nodes/vocabulary/jinja/strings.h"
#include "nodes/vocabulary/jinja/template.h"

namespace flowtrain::jinja {
namespace {

Value list_of_texts(const std::vector<std::string_view>& texts) { return Value::list({texts.begin(), texts.end()}); }

/// The one argument of a method that searches. Python also takes a start and an end.
const Value& sought_in(const Arguments& arguments) {
  const auto [part, start, end] = arguments.match("", "", "");
  if (start || end) refuse("a start or an end for a method that searches");
  return required(part);
}

template <Ends Side>
Value strip_method(const Value& self, const Arguments& arguments) {
  const auto [characters] = arguments.match("");
  return Value(is_given(characters) ? strip(self.text(), Side, text_of(*characters)) : strip(self.text(), Side));
}

template <Ends Side>
Value split_method(const Value& self, const Arguments& arguments) {
  const auto [separator, cuts] = arguments.match("sep", "maxsplit");
  const std::string_view mark = is_given(separator) ? text_of(*separator) : "";
  if (is_given(separator) && mark.empty()) throw Rejected("the separator is empty");
  return list_of_texts(split(self.text(), mark, cuts ? whole_of(*cuts) : -1, Side));
}

template <Ends Side>
Value partition_method(const Value& self, const Arguments& arguments) {
  const Value& separator = required(arguments.match("")[0]);
  if (text_of(separator).empty()) throw Rejected("the separator is empty");
  const std::vector<std::string_view> parts = split(self.text(), separator.text(), 1, Side);
  if (parts.size() == 2) return Value::sequence(Kind::tuple, {Value(parts[0]), separator, Value(parts[1])});
  return Value::sequence(Kind::tuple, {Side == Ends::left ? self : "", "", Side == Ends::left ? "" : self});
}

bool has_affix(std::string_view text, std::string_view affix, Ends side) {
  Budget::spend_on(affix);
  return side == Ends::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Ends Side>
Value affix_method(const Value& self, const Arguments& arguments) {
  const Value& affixes = sought_in(arguments);
  return std::ranges::any_of(affixes.kind() == Kind::tuple ? affixes.items() : std::span(&affixes, 1),
                             [&](const Value& affix) { return has_affix(self.text(), text_of(affix), Side); });
}

template <Ends Side>
Value remove_affix_method(const Value& self, const Arguments& arguments) {
  const std::string_view affix = text_of(required(arguments.match("")[0]));
  if (!has_affix(self.text(), affix, Side)) return self;
  return Value(self.text().substr(Side == Ends::left ? affix.size() : 0, self.text().size() - affix.size()));
}

template <Ends Side, bool MustFind>
Value search_method(const Value& self, const Arguments& arguments) {
  const std::string_view part = text_of(sought_in(arguments));
  const size_t place = Side == Ends::left ? find_first(self.text(), part) : find_last(self.text(), part);
  if (place != std::string_view::npos) return count_characters(self.text().substr(0, place));
  if (MustFind) throw Rejected("the substring is not found");
  return -1;
}

Value count_method(const Value& self, const Arguments& arguments) {
  const std::string_view part = text_of(sought_in(arguments));
  return part.empty() ? length_of(self) + 1 : split(self.text(), part, -1, Ends::left).size() - 1;
}

Value replace_method(const Value& self, const Arguments& arguments) {
  const auto [old, fresh, count] = arguments.match("", "", "");
  return replace(self.text(), text_of(required(old)), text_of(required(fresh)), count ? whole_of(*count) : -1);
}

Value join_method(const Value& self, const Arguments& arguments) {
  const Value parts = iterate(required(arguments.match("")[0]));
  std::string text;
  for (const Value& part : parts.items()) {
    if (&part != parts.items().data()) append(text, self.text());
    append(text, text_of(part));
  }
  return text;
}

Value splitlines_method(const Value& self, const Arguments& arguments) {
  return list_of_texts(split_lines(self.text(), is_set(arguments.match("keepends")[0])));
}

template <std::string (*Change)(std::string_view)>
Value case_method(const Value& self, const Arguments& arguments) {
  arguments.match();
  return Change(self.text());
}

/// Capitalizes each run of letters that have a case.
std::string title_by_letters(std::string_view text) {
  std::string result;
  std::string word;
  while (!text.empty()) {
    const std::string_view character = take_first(text);
    const bool cased = u_hasBinaryProperty(static_cast<UChar32>(code_of(character)), UCHAR_CASED) != 0;
    append(word, character);
    if (!cased || text.empty()) append(result, capitalize(std::exchange(word, {})));
  }
  return result;
}

bool is_letter_code(char32_t code) { return u_isalpha(static_cast<UChar32>(code)) != 0; }

bool is_digit_code(char32_t code) {
  const int type = u_getIntPropertyValue(static_cast<UChar32>(code), UCHAR_NUMERIC_TYPE);
  return type == U_NT_DECIMAL || type == U_NT_DIGIT;
}

template <bool (*Holds)(char32_t)>
Value class_method(const Value& self, const Arguments& arguments) {
  arguments.match();
  for (std::string_view rest = self.text(); !rest.empty();) {
    Budget::spend(1);
    if (!Holds(code_of(take_first(rest)))) return false;
  }
  return !self.text().empty();
}

/// The argument that a field of str.format() names. `next` counts the fields that are empty.
const Value& format_argument(std::string_view field, const Arguments& arguments, size_t& next) {
  if (field.find_first_of(":!.[{") != std::string_view::npos) refuse(fmt::format("the format `{{{}}}`", field));
  size_t index = SIZE_MAX;
  if (field.empty()) {
    index = next++;
  } else if (field.find_first_not_of("0123456789") == std::string_view::npos) {
    std::from_chars(field.data(), field.data() + field.size(), index);
  }
  if (index < arguments.positional.size()) return arguments.positional[index];
  const size_t place = place_among(arguments.names, Value(field));
  if (place == arguments.names.size()) throw Rejected(fmt::format("no argument fits the field `{{{}}}`", field));
  return arguments.named[place];
}

Value format_method(const Value& self, const Arguments& arguments) {
  std::string text;
  std::string_view rest = self.text();
  size_t next = 0;
  for (size_t place = 0; (place = rest.find_first_of("{}")) != std::string_view::npos;) {
    append(text, rest.substr(0, place));
    rest.remove_prefix(place);
    size_t end = 1;
    if (rest.starts_with("{{") || rest.starts_with("}}")) {
      append(text, rest.substr(0, 1));
    } else {
      end = rest.find('}');
      if (end == 0 || end == std::string_view::npos) throw Rejected("the format has a lone brace");
      Budget::spend(end);
      print(text, format_argument(rest.substr(1, end - 1), arguments, next));
    }
    rest.remove_prefix(end + 1);
  }
  append(text, rest);
  return text;
}

Value get_method(const Value& self, const Arguments& arguments) {
  const auto [key, otherwise] = arguments.match("", "");
  if (const Value* value = find_key(self, required(key))) return *value;
  return otherwise ? *otherwise : Value::none();
}

Value items_method(const Value& self, const Arguments& arguments) {
  arguments.match();
  return Value::sequence(Kind::view, entries_of(self));
}

template <std::span<const Value> (Value::*Part)() const>
Value view_method(const Value& self, const Arguments& arguments) {
  arguments.match();
  const std::span<const Value> part = (self.*Part)();
  return Value::sequence(Kind::view, {part.begin(), part.end()});
}

Value copy_method(const Value& self, const Arguments& arguments) {
  arguments.match();
  return self;
}

Value index_item_method(const Value& self, const Arguments& arguments) {
  const size_t place = place_among(self.items(), sought_in(arguments));
  if (place == self.items().size()) throw Rejected("the item is not in the list");
  return place;
}

Value count_items_method(const Value& self, const Arguments& arguments) {
  const Value& sought = required(arguments.match("")[0]);
  return std::ranges::count_if(self.items(), [&](const Value& item) { return are_equal(item, sought); });
}

constexpr auto string_methods = std::to_array<NamedBuiltin>({
    {"strip", strip_method<Ends::both>},
    {"lstrip", strip_method<Ends::left>},
    {"rstrip", strip_method<Ends::right>},
    {"split", split_method<Ends::left>},
    {"rsplit", split_method<Ends::right>},
    {"startswith", affix_method<Ends::left>},
    {"endswith", affix_method<Ends::right>},
    {"removeprefix", remove_affix_method<Ends::left>},
    {"removesuffix", remove_affix_method<Ends::right>},
    {"partition", partition_method<Ends::left>},
    {"rpartition", partition_method<Ends::right>},
    {"find", search_method<Ends::left, false>},
    {"rfind", search_method<Ends::right, false>},
    {"index", search_method<Ends::left, true>},
    {"rindex", search_method<Ends::right, true>},
    {"count", count_method},
    {"replace", replace_method},
    {"join", join_method},
    {"format", format_method},
    {"splitlines", splitlines_method},
    {"lower", case_method<to_lower>},
    {"upper", case_method<to_upper>},
    {"capitalize", case_method<capitalize>},
    {"title", case_method<title_by_letters>},
    {"isalpha", class_method<is_letter_code>},
    {"isdigit", class_method<is_digit_code>},
    {"isspace", class_method<is_space>},
});

constexpr auto dict_methods = std::to_array<NamedBuiltin>({
    {"get", get_method},
    {"items", items_method},
    {"keys", view_method<&Value::items>},
    {"values", view_method<&Value::values>},
    {"copy", copy_method},
});

constexpr auto list_methods = std::to_array<NamedBuiltin>({
    {"index", index_item_method},
    {"count", count_items_method},
    {"copy", copy_method},
});

}  // namespace

Builtin find_method(Kind kind, std::string_view name) {
  switch (kind) {
    case Kind::string: return find_builtin(string_methods, name);
    case Kind::dict: return find_builtin(dict_methods, name);
    case Kind::list: return find_builtin(list_methods, name);
    case Kind::tuple: return name == "copy" ? nullptr : find_builtin(list_methods, name);
    default: return nullptr;
  }
}

bool is_unsupported_method(std::string_view name) {
  return is_among(name,
                  "casefold center encode expandtabs format_map fromkeys isalnum isascii isdecimal isidentifier "
                  "islower isnumeric isprintable istitle isupper ljust maketrans rjust swapcase translate zfill");
}

}  // namespace flowtrain::jinja
