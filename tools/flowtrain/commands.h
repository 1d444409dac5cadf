#pragma once

// One function for each command. Each gives the exit status, or throws.

#include "nodes/job/setting.h"

namespace flowtrain {

int run_command(const JobSource& source, bool restart);
/// `profile` may be empty.
int graph_command(const JobSource& source, bool dot, const Path& profile);
/// `report` may be empty.
int feed_command(const JobSource& source, const Path& report);
int check_command(const JobSource& source, bool json);
int profile_command(const JobSource& source, const std::string& duration, bool input_only, bool json);
int init_command(const Path& folder);
int doctor_command();

/// Writes a command's result, and throws if it cannot.
inline void print(std::string_view text) { File::standard_output().write(text); }

}  // namespace flowtrain
