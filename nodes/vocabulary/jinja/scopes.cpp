#include "nodes/vocabulary/jinja/scopes.h"

#include <fmt/core.h>

#include <map>
#include <optional>

#include "nodes/vocabulary/jinja/strings.h"
#include "nodes/vocabulary/jinja/syntax/lexer.h"

namespace flowtrain::jinja {
namespace {

/// Resolves the names of one block, and then those of the blocks within it.
///
/// A name that a block assigns is a variable of that block. It starts with the value that the name has outside, with
/// one exception. If no outer block mentions the name, and this one begins by assigning it outside any `if`, then it
/// starts undefined, even for an inner block that runs before the assignment.
class Scope {
 public:
  using Inputs = std::map<std::string_view, size_t>;

  Scope(Program& program, Inputs& inputs, const Scope* outer, bool in_macro)
      : program_(program), inputs_(inputs), outer_(outer), in_macro_(in_macro) {}

  void resolve(Block& block) {
    for (Expression& parameter : block.parameters) note_target(parameter, Use::parameter);
    for (Expression& expression : block.expressions) note_reads(expression);
    note_statements(block.statements, Use::assignment);
    for (auto& [text, name] : names_) {
      if (!name.assigned) continue;
      const bool starts_undefined = name.first_use == Use::parameter ||
                                    (name.first_use == Use::assignment && !(outer_ && outer_->mentions(text)));
      // The name has no slot yet, so that its address is still the outer one.
      block.initial.push_back(starts_undefined ? Address() : address_of(*name.first));
      name.slot = block.initial.size() - 1;
    }
    for (Expression* variable : variables_) {
      variable->address = address_of(*variable);
      check_supported(*variable);
    }
    for (const auto& [inner, is_macro] : inner_) Scope(program_, inputs_, this, in_macro_ || is_macro).resolve(*inner);
  }

 private:
  enum class Use : uint8_t { read, parameter, assignment, conditional_assignment };

  struct Name {
    const Expression* first = nullptr;
    Use first_use = Use::read;
    bool assigned = false;
    std::optional<size_t> slot;
  };

  void note(Expression& variable, Use use) {
    Name& name = names_.try_emplace(variable.value.text(), Name{&variable, use, false, {}}).first->second;
    name.assigned |= use != Use::read;
    variables_.push_back(&variable);
  }

  void note_reads(Expression& expression) {
    if (expression.form == Expression::Form::variable) note(expression, Use::read);
    for (Expression& operand : expression.operands) note_reads(operand);
  }

  void note_target(Expression& target, Use use) {
    if (target.form == Expression::Form::attribute) return note_reads(target);
    if (target.form == Expression::Form::variable) note(target, use);
    for (Expression& part : target.operands) note_target(part, use);
  }

  void note_statements(std::vector<Statement>& statements, Use assignment) {
    for (Statement& statement : statements) {
      const bool is_macro = statement.form == Statement::Form::macro;
      const bool assigns =
          is_macro || statement.form == Statement::Form::assign || statement.form == Statement::Form::capture;
      for (Expression& expression : statement.expressions) {
        if (assigns && &expression == &statement.expressions.back()) {
          note_target(expression, assignment);
        } else {
          note_reads(expression);
        }
      }
      for (std::vector<Statement>& branch : statement.branches) note_statements(branch, Use::conditional_assignment);
      for (Block& block : statement.blocks) inner_.emplace_back(&block, is_macro);
    }
  }

  bool mentions(std::string_view name) const { return names_.contains(name) || (outer_ && outer_->mentions(name)); }

  Address address_of(const Expression& variable) {
    int hops = 0;
    for (const Scope* scope = this; scope; scope = scope->outer_, ++hops) {
      const auto found = scope->names_.find(variable.value.text());
      if (found != scope->names_.end() && found->second.slot) return {Address::Area::frame, hops, *found->second.slot};
    }
    const auto [input, is_new] = inputs_.try_emplace(variable.value.text(), inputs_.size());
    if (is_new) program_.inputs.push_back(variable.value);
    return {Address::Area::input, 0, input->second};
  }

  void check_supported(const Expression& variable) const {
    if (variable.address.area != Address::Area::input) return;
    const std::string_view name = variable.value.text();
    if (is_among(name, "self cycler joiner lipsum") || (in_macro_ && is_among(name, "caller varargs kwargs"))) {
      fail_at(variable.line, fmt::format("`{}` is not supported", name));
    }
  }

  Program& program_;
  Inputs& inputs_;
  const Scope* outer_;
  bool in_macro_;
  std::map<std::string_view, Name> names_;
  std::vector<Expression*> variables_;
  std::vector<std::pair<Block*, bool>> inner_;  ///< Each block, and whether it is a macro's.
};

}  // namespace

void resolve_names(Program& program) {
  Scope::Inputs inputs;
  Scope(program, inputs, nullptr, false).resolve(program.root);
}

}  // namespace flowtrain::jinja
