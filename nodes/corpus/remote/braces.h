#pragma once

// No system call expands the braces in an address, so this function does.

#include <string>
#include <vector>

namespace flowtrain::remote {

/// Returns each text that the pattern's braces stand for, once, in natural order. A pair holds choices, as in {a,b}, or
/// a range of numbers, as in {08..12}, which keeps its leading zeros. Any other brace is text. Throws UsageError past
/// the limits on braces.
std::vector<std::string> brace_choices(const std::string& pattern);

}  // namespace flowtrain::remote
