#include "nodes/vocabulary/jinja/template.h"

#include "nodes/vocabulary/jinja/evaluator.h"
#include "nodes/vocabulary/jinja/scopes.h"
#include "nodes/vocabulary/jinja/syntax/parser.h"

namespace flowtrain::jinja {

Template::Template(std::string_view source) {
  auto program = std::make_shared<Program>();
  program->root.statements = parse_statements(source);
  resolve_names(*program);
  program_ = std::move(program);
}

std::string Template::render(const Value& variables) const {
  if (variables.kind() != Kind::dict) throw Rejected("the variables of a template must be a dict");
  return run_program(*program_, variables);
}

}  // namespace flowtrain::jinja
