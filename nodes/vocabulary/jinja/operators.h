#pragma once

// These functions are Python's operators on values. They throw Rejected where Python would raise an exception.

#include <compare>

#include "nodes/vocabulary/jinja/value.h"

namespace flowtrain::jinja {

enum class Operator : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

/// Describes a value for a message, as in "a list" or "the undefined `tools`".
std::string describe(const Value& value);

/// Throws a Rejected such as "expected a string, but got a list".
[[noreturn]] void reject_type(std::string_view expected, const Value& value);

/// Each of these rejects a value of another type.
int64_t whole_of(const Value& value);
std::string_view text_of(const Value& value);

bool is_true(const Value& value);
bool are_equal(const Value& left, const Value& right);
std::partial_ordering order_of(const Value& left, const Value& right);
bool contains(const Value& container, const Value& item);
Value apply_operator(Operator operation, const Value& left, const Value& right);

/// Drops the fraction. It refuses a number that does not fit in 64 bits.
int64_t whole_part(double number);

size_t length_of(const Value& value);

/// A value whose `items` are what a loop over `value` visits.
Value iterate(const Value& value);

/// Rejects a value that cannot be a key of a dict.
void check_hashable(const Value& key);

/// The place of the first item that equals `item`, or the number of items if none does.
size_t place_among(std::span<const Value> items, const Value& item);

/// A dict's value for a key of any type, or null.
const Value* find_key(const Value& dict, const Value& key);

/// Makes a dict from keys and values by turns. A key that is repeated keeps its first place and takes its last value.
Value make_dict(std::span<const Value> keys_and_values);

/// A dict's entries, each as a tuple of its key and its value.
std::vector<Value> entries_of(const Value& dict);

}  // namespace flowtrain::jinja
