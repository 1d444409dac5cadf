#include "nodes/vocabulary/jinja/syntax/expression_parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "nodes/vocabulary/jinja/strings.h"

namespace flowtrain::jinja {
namespace {

using Form = Expression::Form;

struct Infix {
  std::string_view symbol;
  int level;
  Operator operation;
};

constexpr int tightest_level = 4;
constexpr auto infixes = std::to_array<Infix>({
    {"==", 0, Operator::equal},
    {"!=", 0, Operator::not_equal},
    {"<", 0, Operator::less},
    {"<=", 0, Operator::less_equal},
    {">", 0, Operator::greater},
    {">=", 0, Operator::greater_equal},
    {"in", 0, Operator::in},
    {"not", 0, Operator::not_in},
    {"+", 1, Operator::add},
    {"-", 1, Operator::subtract},
    {"~", 2, Operator::concatenate},
    {"*", 3, Operator::multiply},
    {"/", 3, Operator::divide},
    {"//", 3, Operator::floor_divide},
    {"%", 3, Operator::modulo},
    {"**", 4, Operator::power},
});

}  // namespace

const Token& ExpressionParser::peek(size_t ahead) const {
  return tokens_[std::min(place_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::take() {
  const Token& token = peek();
  ++place_;
  return token;
}

bool ExpressionParser::sees(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.type == Token::Type::name || token.type == Token::Type::symbol) && token.spelling == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!sees(word)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) fail_expecting(fmt::format("`{}`", word));
}

const Token& ExpressionParser::expect(Token::Type type, std::string_view description) {
  if (peek().type != type) fail_expecting(description);
  return take();
}

void ExpressionParser::fail_expecting(std::string_view description) const {
  const Token& token = peek();
  const std::string found = token.type == Token::Type::string ? "a string" : fmt::format("`{}`", token.spelling);
  fail_at(token.line, fmt::format("expected {}, but found {}", description, found));
}

Nesting ExpressionParser::nest() {
  constexpr const char* what = "nested tags and brackets";
  if (depth_ == most_source_depth) fail_at(peek().line, fmt::format("more than {} {}", most_source_depth, what));
  return {depth_, most_source_depth, what};
}

void ExpressionParser::add_operand(Expression& parent, Expression operand) {
  if (operand.height == most_expression_height) {
    fail_at(parent.line, fmt::format("more than {} operators in a chain", most_expression_height));
  }
  parent.height = std::max(parent.height, operand.height + 1);
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::constant(Value value) const {
  Expression made = make(Form::constant);
  made.value = std::move(value);
  return made;
}

Expression ExpressionParser::expressions(bool conditional) {
  const auto one = [&] { return conditional ? expression() : disjunction(); };
  Expression first = one();
  if (!sees(",")) return first;
  Expression tuple = make(Form::tuple, std::move(first));
  while (accept(",") && !sees(")") && peek().type != Token::Type::end_tag && peek().type != Token::Type::end_print) {
    add_operand(tuple, one());
  }
  return tuple;
}

Expression ExpressionParser::variable() {
  if (is_among(peek().spelling, "true false none True False None")) fail_expecting("a name");
  Expression made = make(Form::variable);
  made.value = expect(Token::Type::name, "a name").spelling;
  return made;
}

Expression ExpressionParser::target() {
  const Nesting nesting = nest();
  const auto one = [&] {
    if (!accept("(")) return variable();
    Expression inner = target();
    expect(")");
    return inner;
  };
  Expression first = one();
  if (!sees(",")) return first;
  Expression tuple = make(Form::tuple, std::move(first));
  while (accept(",") && !sees(")")) add_operand(tuple, one());
  return tuple;
}

Expression ExpressionParser::expression() {
  const Nesting nesting = nest();
  Expression result = disjunction();
  while (accept("if")) {
    Expression condition = disjunction();
    Expression otherwise = accept("else") ? expression() : constant({});
    result = make(Form::conditional, std::move(result), std::move(condition), std::move(otherwise));
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  Expression result = conjunction();
  while (accept("or")) result = make(Form::disjunction, std::move(result), conjunction());
  return result;
}

Expression ExpressionParser::conjunction() {
  Expression result = negation();
  while (accept("and")) result = make(Form::conjunction, std::move(result), negation());
  return result;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return binary(0);
  const Nesting nesting = nest();
  return make(Form::negation, negation());
}

Expression ExpressionParser::binary(int level) {
  const auto operand = [&] { return level == tightest_level ? unary(true) : binary(level + 1); };
  const auto next_infix = [&] {
    return std::ranges::find_if(infixes,
                                [&](const Infix& infix) { return infix.level == level && sees(infix.symbol); });
  };
  Expression first = operand();
  if (next_infix() == infixes.end()) return first;
  Expression chain = make(level == 0 ? Form::comparison : Form::arithmetic, std::move(first));
  for (auto infix = next_infix(); infix != infixes.end(); infix = next_infix()) {
    take();
    if (infix->operation == Operator::not_in) expect("in");
    chain.operators.push_back(infix->operation);
    add_operand(chain, operand());
  }
  return chain;
}

Expression ExpressionParser::unary(bool with_filters) {
  Expression result;
  if (sees("-") || sees("+")) {
    const Nesting nesting = nest();
    const Form form = take().spelling == "-" ? Form::negative : Form::positive;
    result = make(form, unary(false));
  } else {
    result = postfix(primary());
  }
  while (with_filters && (sees("|") || sees("is"))) {
    result = take().spelling == "|" ? filter(std::move(result)) : test(std::move(result));
  }
  return result;
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True")) return constant(true);
  if (accept("false") || accept("False")) return constant(false);
  if (accept("none") || accept("None")) return constant(Value::none());
  if (peek().type == Token::Type::name) return variable();
  if (peek().type == Token::Type::number) return constant(take().number);
  if (peek().type == Token::Type::string) {
    std::string text;
    while (peek().type == Token::Type::string) text += take().spelling;
    return constant(std::move(text));
  }
  if (accept("[")) return collection(Form::list, "]");
  if (accept("{")) return collection(Form::dict, "}");
  if (!accept("(")) fail_expecting("an expression");
  Expression inner = sees(")") ? make(Form::tuple) : expressions();
  expect(")");
  return inner;
}

Expression ExpressionParser::collection(Form form, std::string_view closing) {
  Expression result = make(form);
  while (!sees(closing)) {
    add_operand(result, expression());
    if (form == Form::dict) {
      expect(":");
      add_operand(result, expression());
    }
    if (!accept(",")) break;
  }
  expect(closing);
  return result;
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (accept("[")) {
      object = subscript(std::move(object));
    } else if (accept("(")) {
      object = call(std::move(object));
    } else if (!accept(".")) {
      return object;
    } else if (peek().number.is_whole()) {
      object = make(Form::item, std::move(object), constant(take().number));
    } else {
      object = make(Form::attribute, std::move(object));
      object.value = expect(Token::Type::name, "a name").spelling;
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  if (sees("]")) fail_expecting("an index");
  const auto bound = [&] { return sees(":") || sees("]") ? constant(Value::none()) : expression(); };
  Expression result = make(Form::item, std::move(object), bound());
  if (accept(":")) {
    result.form = Form::slice;
    add_operand(result, bound());
    add_operand(result, accept(":") ? bound() : constant(Value::none()));
  }
  expect("]");
  return result;
}

Expression ExpressionParser::call(Expression callee) {
  if (callee.form == Form::attribute && is_unsupported_method(callee.value.text())) {
    fail_at(callee.line, fmt::format("the method `{}` is not supported", callee.value.text()));
  }
  Expression result = make(Form::call, std::move(callee));
  arguments(result);
  return result;
}

void ExpressionParser::arguments(Expression& parent) {
  while (!sees(")")) {
    if (sees("*")) fail_at(peek().line, "unpacking arguments with `*` is not supported");
    if (parent.unpacks) fail_expecting("`)`");
    if (accept("**")) {
      parent.unpacks = true;
    } else if (peek().type == Token::Type::name && sees("=", 1)) {
      parent.keywords.emplace_back(take().spelling);
      take();
    } else if (!parent.keywords.empty()) {
      fail_expecting("an argument with a name");
    }
    add_operand(parent, expression());
    if (!accept(",")) break;
  }
  expect(")");
}

Expression ExpressionParser::filter(Expression input) {
  Expression result = make(Form::builtin, std::move(input));
  const std::string& name = expect(Token::Type::name, "the name of a filter").spelling;
  result.builtin = find_filter(name);
  if (!result.builtin) fail_at(result.line, fmt::format("the filter `{}` is not supported", name));
  if (accept("(")) arguments(result);
  return result;
}

Expression ExpressionParser::test(Expression input) {
  const bool negated = accept("not");
  Expression result = make(Form::builtin, std::move(input));
  const std::string& name = expect(Token::Type::name, "the name of a test").spelling;
  result.builtin = find_test(name);
  if (!result.builtin) fail_at(result.line, fmt::format("the test `{}` is not supported", name));
  const Token::Type next = peek().type;
  const bool sees_operand = next == Token::Type::string || next == Token::Type::number || sees("[") || sees("{") ||
                            (next == Token::Type::name && !is_among(peek().spelling, "else or and"));
  if (accept("(")) {
    arguments(result);
  } else if (sees_operand) {
    add_operand(result, postfix(primary()));
  }
  if (negated) return make(Form::negation, std::move(result));
  return result;
}

}  // namespace flowtrain::jinja
