#pragma once

// The filters, tests, methods and functions that a template can call, and the way in which they take arguments.

#include <array>

#include "nodes/vocabulary/jinja/value.h"

namespace flowtrain::jinja {

/// The arguments of a call. It owns none of them.
struct Arguments {
  std::span<const Value> positional;
  std::span<const Value> names;
  std::span<const Value> named;  ///< The value for each of `names`.

  /// Gives the argument for each parameter, or null where none was passed. A parameter whose name is empty can only be
  /// passed by position. Throws Rejected if an argument fits no parameter.
  template <class... Names>
  std::array<const Value*, sizeof...(Names)> match(Names... parameters) const {
    std::array<const Value*, sizeof...(Names)> matched{};
    match_into(std::array<std::string_view, sizeof...(Names)>{parameters...}, matched);
    return matched;
  }
  void match_into(std::span<const std::string_view> parameters, std::span<const Value*> matched) const;
};

/// Throws Rejected if the argument was not passed.
const Value& required(const Value* argument);
/// Whether the argument was passed and is true.
bool is_set(const Value* argument);
/// Whether the argument was passed and is not none.
bool is_given(const Value* argument);

/// A filter, a test or a method of `input`.
using Builtin = Value (*)(const Value& input, const Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin builtin;
};

/// Each of these gives null for a name that it does not know.
Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name);
Builtin find_filter(std::string_view name);
Builtin find_sequence_filter(std::string_view name);
Builtin find_test(std::string_view name);
Builtin find_method(Kind kind, std::string_view name);

/// Whether Python's strings, lists or dicts have a method of this name that is not supported here.
bool is_unsupported_method(std::string_view name);

/// The global functions, but for namespace() and raise_exception(), which are the evaluator's.
Value call_range(const Arguments& arguments);
Value call_dict(const Arguments& arguments);
Value call_strftime_now(const Arguments& arguments);

}  // namespace flowtrain::jinja
