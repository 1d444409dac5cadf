#include "nodes/vocabulary/jinja/syntax/parser.h"

#include <fmt/core.h>

#include "nodes/vocabulary/jinja/strings.h"
#include "nodes/vocabulary/jinja/syntax/expression_parser.h"

namespace flowtrain::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : tokens_(source) {}

  /// Reads up to the name of a tag that is among `ends`, or to the end of the source if that is empty.
  std::vector<Statement> statements(std::string_view ends) {
    const Nesting nesting = tokens_.nest();
    const int first_line = tokens_.peek().line;
    std::vector<Statement> body;
    while (tokens_.peek().type != Token::Type::end) {
      const Token& token = tokens_.take();
      if (token.type == Token::Type::begin_tag && is_among(tokens_.peek().spelling, ends)) return body;
      Statement& statement = body.emplace_back();
      statement.line = token.line;
      if (token.type == Token::Type::text) {
        statement.expressions.push_back(tokens_.constant(token.spelling));
      } else if (token.type == Token::Type::begin_print) {
        statement.expressions.push_back(tokens_.expressions());
        tokens_.expect(Token::Type::end_print, "`}}`");
      } else {
        read_tag(statement);
        end_tag();
      }
    }
    if (!ends.empty()) fail_at(first_line, fmt::format("`{}` is missing", ends.substr(0, ends.find(' '))));
    return body;
  }

 private:
  void end_tag() { tokens_.expect(Token::Type::end_tag, "`%}`"); }

  /// Ends the current tag, and reads up to the name of a tag that is among `ends`.
  std::vector<Statement> body_until(std::string_view ends) {
    tokens_.accept(":");
    end_tag();
    return statements(ends);
  }

  /// Ends the current tag, and reads up to and including the name of the tag `end`.
  void read_body(Block& block, std::string_view end, bool may_break) {
    const bool outer = std::exchange(may_break_, may_break);
    block.statements = body_until(end);
    may_break_ = outer;
    tokens_.expect(end);
  }

  void read_tag(Statement& statement) {
    const std::string& name = tokens_.expect(Token::Type::name, "the name of a tag").spelling;
    if (name == "if") return read_if(statement);
    if (name == "for") return read_for(statement);
    if (name == "set") return read_set(statement);
    if (name == "macro") return read_macro(statement);
    if (name == "with") return read_with(statement);
    if (name == "filter") {
      return read_capture(statement, tokens_.filter(tokens_.make(Expression::Form::captured)), "endfilter");
    }
    if (name == "generation") {
      statement.form = Statement::Form::scope;
      return read_body(statement.blocks.emplace_back(), "endgeneration", false);
    }
    if (name == "break" || name == "continue") {
      if (!may_break_) fail_at(statement.line, fmt::format("`{}` is not directly in a loop", name));
      statement.form = name == "break" ? Statement::Form::break_loop : Statement::Form::continue_loop;
      return;
    }
    if (name.starts_with("end") || name == "else" || name == "elif") {
      fail_at(statement.line, fmt::format("unexpected `{}`", name));
    }
    fail_at(statement.line, fmt::format("the tag `{}` is not supported", name));
  }

  void read_if(Statement& statement) {
    statement.form = Statement::Form::branch;
    do {
      statement.expressions.push_back(tokens_.expressions(false));
      statement.branches.push_back(body_until("endif elif else"));
    } while (tokens_.accept("elif"));
    if (tokens_.accept("else")) statement.branches.push_back(body_until("endif"));
    tokens_.expect("endif");
  }

  void read_for(Statement& statement) {
    statement.form = Statement::Form::loop;
    statement.blocks.resize(3);
    Block& body = statement.blocks[0];
    Block& filter = statement.blocks[1];
    body.parameters.push_back(tokens_.target());
    filter.parameters = body.parameters;
    body.parameters.push_back(tokens_.make(Expression::Form::variable));
    body.parameters.back().value = "loop";
    tokens_.expect("in");
    statement.expressions.push_back(tokens_.expressions(false));
    if (tokens_.accept("if")) filter.expressions.push_back(tokens_.expression());
    if (tokens_.sees("recursive")) fail_at(statement.line, "a `recursive` loop is not supported");
    const bool outer = std::exchange(may_break_, true);
    body.statements = body_until("endfor else");
    may_break_ = outer;
    if (tokens_.accept("else")) statement.blocks[2].statements = body_until("endfor");
    tokens_.expect("endfor");
  }

  void read_set(Statement& statement) {
    Expression target = tokens_.target();
    if (target.form == Expression::Form::variable && tokens_.accept(".")) {
      target = tokens_.make(Expression::Form::attribute, std::move(target));
      target.value = tokens_.expect(Token::Type::name, "a name").spelling;
    }
    if (tokens_.accept("=")) {
      statement.form = Statement::Form::assign;
      statement.expressions.push_back(tokens_.expressions());
    } else {
      read_capture(statement, tokens_.make(Expression::Form::captured), "endset");
    }
    statement.expressions.push_back(std::move(target));
  }

  void read_capture(Statement& statement, Expression result, std::string_view end) {
    statement.form = Statement::Form::capture;
    while (tokens_.accept("|")) result = tokens_.filter(std::move(result));
    Block& block = statement.blocks.emplace_back();
    block.expressions.push_back(std::move(result));
    read_body(block, end, may_break_);
  }

  void read_macro(Statement& statement) {
    statement.form = Statement::Form::macro;
    statement.expressions.push_back(tokens_.variable());
    Block& block = statement.blocks.emplace_back();
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      if (!block.parameters.empty()) tokens_.expect(",");
      block.parameters.push_back(tokens_.variable());
      if (!tokens_.sees("=") && block.expressions.empty()) continue;
      tokens_.expect("=");
      block.expressions.push_back(tokens_.expression());
    }
    read_body(block, "endmacro", false);
  }

  void read_with(Statement& statement) {
    statement.form = Statement::Form::scope;
    Block& block = statement.blocks.emplace_back();
    while (tokens_.peek().type != Token::Type::end_tag) {
      if (!block.parameters.empty()) tokens_.expect(",");
      block.parameters.push_back(tokens_.target());
      tokens_.expect("=");
      statement.expressions.push_back(tokens_.expression());
    }
    read_body(block, "endwith", may_break_);
  }

  ExpressionParser tokens_;
  bool may_break_ = false;
};

}  // namespace

std::vector<Statement> parse_statements(std::string_view source) { return StatementParser(source).statements(""); }

}  // namespace flowtrain::jinja
