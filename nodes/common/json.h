#pragma once

// This header adds to nlohmann's JSON a check of whole numbers as they are read. By itself that library casts any
// number to any type, so that 1e30 or -1 would pass for a count. Include this in place of its header.

#include <cmath>
#include <concepts>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

template <std::integral Whole>
  requires(!std::same_as<Whole, bool>)
struct nlohmann::adl_serializer<Whole> {
  template <class Json>
  static void to_json(Json& json, Whole value) {
    nlohmann::to_json(json, value);
  }

  template <class Json>
  static void from_json(const Json& json, Whole& value) {
    if (json.is_number() && !holds(json))
      throw Json::out_of_range::create(406, json.dump() + " is not a whole number in the range expected", &json);
    nlohmann::from_json(json, value);
  }

 private:
  template <class Json>
  static bool holds(const Json& json) {
    using Limits = std::numeric_limits<Whole>;
    const auto fits = [](auto number) {
      return std::cmp_greater_equal(number, +Limits::min()) && std::cmp_less_equal(number, +Limits::max());
    };
    if (json.is_number_unsigned()) return fits(json.template get_ref<const uint64_t&>());
    if (json.is_number_integer()) return fits(json.template get_ref<const int64_t&>());
    const auto number = json.template get<double>();
    return number == std::trunc(number) && number >= Limits::min() && number < std::ldexp(1.0, Limits::digits);
  }
};
