#pragma once

// NCCL takes its settings from the environment, and then from two files.

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <string>

namespace flowtrain::gpu {

/// Has NCCL use only its ring, since the other algorithms do not always sum in one order. What the user or the site has
/// chosen stands. It may change the environment, so call it before other threads can read that. Later calls change
/// nothing.
inline void prefer_repeatable_nccl() {
  const char* named = std::getenv("NCCL_CONF_FILE");
  const passwd* user = getpwuid(getuid());
  const std::array<std::string, 2> files{
      named != nullptr && *named != '\0' ? named : std::string(user != nullptr ? user->pw_dir : "") + "/.nccl.conf",
      "/etc/nccl.conf"};
  for (const auto& setting : {std::pair("NCCL_ALGO", "Ring"), std::pair("NCCL_NVLS_ENABLE", "0")}) {
    const auto sets_it = [&](const std::string& path) {
      std::ifstream file(path);
      for (std::string line; std::getline(file, line);) {
        if (line.starts_with(std::string(setting.first) + "=")) return true;
      }
      return false;
    };
    if (std::getenv(setting.first) == nullptr && std::ranges::none_of(files, sets_it))
      setenv(setting.first, setting.second, 0);
  }
}

}  // namespace flowtrain::gpu
