#pragma once

// The expression parser reads what stands inside tags, with Jinja's rules of precedence.

#include "nodes/vocabulary/jinja/limits.h"
#include "nodes/vocabulary/jinja/syntax/lexer.h"
#include "nodes/vocabulary/jinja/syntax/syntax.h"

namespace flowtrain::jinja {

/// A cursor over tokens that reads expressions. It throws TemplateError, with the line.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view source) : tokens_(tokenize(source)) {}

  const Token& peek(size_t ahead = 0) const;
  const Token& take();
  /// Whether the token is the name or the symbol that is given.
  bool sees(std::string_view word, size_t ahead = 0) const;
  /// Takes the next token if it is the name or the symbol that is given.
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Token& expect(Token::Type type, std::string_view description);
  [[noreturn]] void fail_expecting(std::string_view description) const;
  /// Counts one level of the source's nesting for as long as the result exists.
  Nesting nest();

  Expression expression();
  /// Reads an expression, or a tuple that has no brackets. If `conditional` is false, it stops before an `if`.
  Expression expressions(bool conditional = true);
  /// Reads a name that can be assigned to.
  Expression variable();
  /// Reads a name, or a tuple of targets.
  Expression target();
  /// Reads a filter's name and its arguments.
  Expression filter(Expression input);

  template <class... Operands>
  Expression make(Expression::Form form, Operands... operands) const {
    Expression made;
    made.form = form;
    made.line = peek().line;
    (add_operand(made, std::move(operands)), ...);
    return made;
  }
  Expression constant(Value value) const;

 private:
  static void add_operand(Expression& parent, Expression operand);
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  /// Reads operands that are joined by the operators of one level of precedence. Level 0 is that of the comparisons.
  Expression binary(int level);
  Expression unary(bool with_filters);
  Expression primary();
  Expression collection(Expression::Form form, std::string_view closing);
  Expression postfix(Expression object);
  Expression subscript(Expression object);
  Expression call(Expression callee);
  Expression test(Expression input);
  /// Reads the arguments that follow an opening bracket.
  void arguments(Expression& parent);

  std::vector<Token> tokens_;
  size_t place_ = 0;
  int depth_ = 0;
};

}  // namespace flowtrain::jinja
