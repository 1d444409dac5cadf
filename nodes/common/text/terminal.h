#pragma once

// These functions make text safe to show on a terminal, or to paste into a shell.

#include <string>
#include <string_view>

namespace flowtrain {

/// The text with an escape such as `\u001b` for each character that could steer a terminal: controls but tab and LF,
/// and those that reverse the direction of a line. A byte that is not UTF-8 becomes such as `\x9b`.
std::string escape_controls(std::string_view text);

/// Quotes the text, where needed, as one word for a POSIX shell. It is for a command that a message suggests.
std::string shell_word(std::string_view text);

}  // namespace flowtrain
