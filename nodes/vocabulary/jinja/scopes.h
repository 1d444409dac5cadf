#pragma once

// This pass decides, by Jinja's rules of scope, which variable each name in a template means.

#include "nodes/vocabulary/jinja/syntax/syntax.h"

namespace flowtrain::jinja {

/// Fills in the address of each variable, the `initial` of each block, and the program's inputs. Throws TemplateError
/// for a name that means something in Jinja that is not supported.
void resolve_names(Program& program);

}  // namespace flowtrain::jinja
