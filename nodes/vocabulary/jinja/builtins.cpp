#include "nodes/vocabulary/jinja/builtins.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/operators.h"
#include "nodes/vocabulary/jinja/strings.h"
#include "nodes/vocabulary/jinja/template.h"

namespace flowtrain::jinja {
namespace {

/// Jinja's sandbox allows no longer range.
constexpr size_t longest_range = 100'000;

/// The time that strftime_now() formats, so that a rendering can be repeated: the start of 26 July 2024, in UTC.
constexpr std::time_t fixed_now = 1'721'952'000;

}  // namespace

void Arguments::match_into(std::span<const std::string_view> parameters, std::span<const Value*> matched) const {
  if (positional.size() > parameters.size()) {
    throw Rejected(fmt::format("too many arguments: {} where at most {} fit", positional.size(), parameters.size()));
  }
  for (size_t i = 0; i < positional.size(); ++i) matched[i] = &positional[i];
  for (size_t i = 0; i < names.size(); ++i) {
    Budget::spend(parameters.size() * (1 + names[i].text().size() / bytes_per_step));
    const size_t place = std::ranges::find(parameters, names[i].text()) - parameters.begin();
    if (place == parameters.size() || names[i].text().empty() || matched[place]) {
      throw Rejected(fmt::format("unexpected argument `{}`", names[i].text()));
    }
    matched[place] = &named[i];
  }
}

const Value& required(const Value* argument) {
  if (!argument) throw Rejected("an argument is missing");
  return *argument;
}

bool is_set(const Value* argument) { return argument && is_true(*argument); }

bool is_given(const Value* argument) { return argument && !argument->is_none(); }

Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &NamedBuiltin::name);
  return found == table.end() ? nullptr : found->builtin;
}

Value call_range(const Arguments& arguments) {
  const auto [first, second, third] = arguments.match("", "", "");
  const int64_t stop = whole_of(second ? *second : required(first));
  const int64_t step = third ? whole_of(*third) : 1;
  if (step == 0) throw Rejected("the step of a range is zero");
  std::vector<Value> numbers;
  for (int64_t number = second ? whole_of(required(first)) : 0; step > 0 ? number < stop : number > stop;) {
    if (numbers.size() == longest_range) throw Rejected(fmt::format("a range has more than {} items", longest_range));
    numbers.emplace_back(number);
    if (__builtin_add_overflow(number, step, &number)) break;
  }
  return Value::sequence(Kind::range, std::move(numbers));
}

Value call_dict(const Arguments& arguments) {
  std::vector<Value> flat;
  if (const Value* source = Arguments{arguments.positional, {}, {}}.match("")[0]) {
    if (!source->is_defined()) reject_type("a dict or pairs", *source);
    const Value pairs = source->kind() == Kind::dict ? Value::list(entries_of(*source)) : iterate(*source);
    for (const Value& entry : pairs.items()) {
      const Value pair = iterate(entry);
      if (pair.items().size() != 2) reject_type("a pair", entry);
      flat.insert(flat.end(), pair.items().begin(), pair.items().end());
    }
  }
  for (size_t i = 0; i < arguments.names.size(); ++i) flat.insert(flat.end(), {arguments.names[i], arguments.named[i]});
  return make_dict(flat);
}

Value call_strftime_now(const Arguments& arguments) {
  // The program stays in the C locale, so that the names are English, as Python's are by default.
  std::tm now{};
  gmtime_r(&fixed_now, &now);
  std::string text;
  std::string_view rest = text_of(required(arguments.match("format")[0]));
  for (size_t place = 0; (place = rest.find('%')) != std::string_view::npos;) {
    append(text, rest.substr(0, place));
    const std::string field(rest.substr(place, rest.substr(place).starts_with("%-") ? 3 : 2));
    rest.remove_prefix(place + field.size());
    // Python's now() has no time zone.
    if (field == "%z" || field == "%Z") continue;
    const std::string_view letter = std::string_view(field).substr(field.size() - 1);
    if (!is_among(letter, "a A b B c C d D e F h H I j m M p R S T u U V w W x X y Y %")) {
      refuse(fmt::format("the date format `{}`", field));
    }
    std::array<char, 64> buffer{};
    append(text, {buffer.data(), std::strftime(buffer.data(), buffer.size(), field.c_str(), &now)});
  }
  append(text, rest);
  return text;
}

}  // namespace flowtrain::jinja
