#pragma once

// The parser reads the tags of a template into a tree.

#include "nodes/vocabulary/jinja/syntax/syntax.h"

namespace flowtrain::jinja {

/// Throws TemplateError, with the line. The variables in the result have no addresses yet.
std::vector<Statement> parse_statements(std::string_view source);

}  // namespace flowtrain::jinja
