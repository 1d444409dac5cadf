#pragma once

// The evaluator walks the tree of a template and writes its text.

#include "nodes/vocabulary/jinja/syntax/syntax.h"

namespace flowtrain::jinja {

/// Renders a program whose names are resolved, with a dict of variables. Throws Rejected or TemplateError, each of
/// which begins with the line, unless the template raised it.
std::string run_program(const Program& program, const Value& variables);

}  // namespace flowtrain::jinja
