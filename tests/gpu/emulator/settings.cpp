#include "tests/gpu/emulator/settings.h"

#include <unistd.h>

#include <cstdlib>

namespace flowtrain::emulator {

std::string setting(const std::string& key) {
  const char* text = std::getenv("FLOWTRAIN_EMULATOR");
  const std::string all = std::string(",") + (text != nullptr ? text : "") + ",";
  const size_t found = all.find("," + key + "=");
  if (found == std::string::npos) return "";
  const size_t start = found + key.size() + 2;
  return all.substr(start, all.find(',', start) - start);
}

int64_t number(const std::string& key, int64_t otherwise) {
  const std::string text = setting(key);
  return text.empty() ? otherwise : std::stoll(text);
}

bool planted(const char* bug) { return setting("plant") == bug; }

bool injected_error(const std::string& path) {
  const std::string fault = setting(path);
  if (fault == "crash") die(path + " was told to crash");
  if (fault == "hang") {
    for (;;) pause();
  }
  return fault == "error";
}

float injected_factor(const std::string& path) { return setting(path) == "wrong" ? 1.05F : 1; }

void die(const std::string& why) {
  refuse(0, why.c_str());
  std::abort();
}

}  // namespace flowtrain::emulator
