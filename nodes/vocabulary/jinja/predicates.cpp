// This file holds Jinja's tests, which follow `is` and which `select` and its like take by name.

#include "nodes/vocabulary/jinja/builtins.h"
#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/operators.h"

namespace flowtrain::jinja {
namespace {

template <Kind... Kinds>
Value kind_test(const Value& input, const Arguments& arguments) {
  arguments.match();
  return ((input.kind() == Kinds) || ...);
}

Value defined_test(const Value& input, const Arguments& arguments) {
  arguments.match();
  return input.is_defined();
}

template <bool Truth>
Value truth_test(const Value& input, const Arguments& arguments) {
  arguments.match();
  return input.kind() == Kind::boolean && is_true(input) == Truth;
}

template <Operator Operation>
Value comparison_test(const Value& input, const Arguments& arguments) {
  return apply_operator(Operation, input, required(arguments.match("")[0]));
}

template <int Remainder>
Value parity_test(const Value& input, const Arguments& arguments) {
  arguments.match();
  return are_equal(apply_operator(Operator::modulo, input, 2), Remainder);
}

Value divisibleby_test(const Value& input, const Arguments& arguments) {
  return are_equal(apply_operator(Operator::modulo, input, required(arguments.match("num")[0])), 0);
}

Value sameas_test(const Value& input, const Arguments& arguments) {
  const Value& other = required(arguments.match("other")[0]);
  if (input.kind() != other.kind() || !are_equal(input, other)) return false;
  // Whether two other equal values are one object depends on how Python stores them.
  if (!input.is_none() && input.kind() != Kind::boolean) refuse("`sameas` on " + describe(input));
  return true;
}

// An undefined value passes for an empty sequence, and for something to call.
constexpr auto test_table = std::to_array<NamedBuiltin>({
    {"defined", defined_test},
    {"undefined", kind_test<Kind::undefined>},
    {"none", kind_test<Kind::none>},
    {"boolean", kind_test<Kind::boolean>},
    {"true", truth_test<true>},
    {"false", truth_test<false>},
    {"integer", kind_test<Kind::integer>},
    {"float", kind_test<Kind::real>},
    {"number", kind_test<Kind::boolean, Kind::integer, Kind::real>},
    {"string", kind_test<Kind::string>},
    {"mapping", kind_test<Kind::dict>},
    {"sequence", kind_test<Kind::undefined, Kind::string, Kind::list, Kind::dict, Kind::tuple, Kind::range>},
    {"iterable", kind_test<Kind::undefined, Kind::string, Kind::list, Kind::dict, Kind::tuple, Kind::range, Kind::view,
                           Kind::generator, Kind::loop>},
    {"callable", kind_test<Kind::undefined, Kind::method, Kind::loop, Kind::macro, Kind::function>},
    {"even", parity_test<0>},
    {"odd", parity_test<1>},
    {"divisibleby", divisibleby_test},
    {"sameas", sameas_test},
    {"in", comparison_test<Operator::in>},
    {"==", comparison_test<Operator::equal>},
    {"eq", comparison_test<Operator::equal>},
    {"equalto", comparison_test<Operator::equal>},
    {"!=", comparison_test<Operator::not_equal>},
    {"ne", comparison_test<Operator::not_equal>},
    {"<", comparison_test<Operator::less>},
    {"lt", comparison_test<Operator::less>},
    {"lessthan", comparison_test<Operator::less>},
    {"<=", comparison_test<Operator::less_equal>},
    {"le", comparison_test<Operator::less_equal>},
    {">", comparison_test<Operator::greater>},
    {"gt", comparison_test<Operator::greater>},
    {"greaterthan", comparison_test<Operator::greater>},
    {">=", comparison_test<Operator::greater_equal>},
    {"ge", comparison_test<Operator::greater_equal>},
});

}  // namespace

Builtin find_test(std::string_view name) { return find_builtin(test_table, name); }

}  // namespace flowtrain::jinja
