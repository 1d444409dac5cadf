#pragma once

// Modifiers make their random words here.

#include "nodes/curriculum/modifiers/kinds.h"
#include "nodes/curriculum/modifiers/modifier.h"

namespace flowtrain::modifiers {

/// Appends random words of one length and one script, with a space between them, and gives their number.
size_t append_noise(std::string& out, const NoiseOptions& options, Dice& dice);

}  // namespace flowtrain::modifiers
