#pragma once

// The modifiers, from options that are valid. docs/modifiers.md says what each does.

#include "nodes/curriculum/modify.h"

namespace flowtrain::modifiers {

using ModifierPointer = std::shared_ptr<const Modifier>;

ModifierPointer upper_case(double probability);
ModifierPointer title_case(double probability);
ModifierPointer remove_end_punct(double probability);

}  // namespace flowtrain::modifiers
