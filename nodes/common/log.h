#pragma once

// The process's log goes to standard error, and to a file once one is named. Whatever could steer a terminal is
// escaped, and so is a line break that no indented line follows, since a file's name could otherwise pose as a message.
// Thread-safe.

#include <cstdint>
#include <string>
#include <string_view>

namespace flowtrain::log {

void info(std::string_view message);
void warning(std::string_view message);
void error(std::string_view message);
/// Logs lines that are to be shown as they are, such as a table.
void verbatim(std::string_view lines);
/// Logs a periodic line. A terminal does not show it, since it has the progress line.
void routine(std::string_view message);

/// Whether standard error is a terminal that can redraw a line.
bool shows_progress();
/// Redraws the terminal's last line. Empty text removes it.
void progress(std::string text);

/// From now on, also appends to this file. Throws if it cannot be opened. A write that fails gets one warning.
void copy_to(const std::string& path);
void stop_copying();

/// From now on, shows only warnings and errors, each after this name.
void speak_as(const std::string& name);

enum class Level : std::uint8_t { info, warning, error };

/// From now on, each line begins as OpusTrainer's do, with its level, and those below `least` are left out.
void imitate_opustrainer(Level least);

}  // namespace flowtrain::log
