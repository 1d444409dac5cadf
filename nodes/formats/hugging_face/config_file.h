#pragma once

// Reads a model's config.json by type, and refuses by its key whatever flowtrain cannot take.

#include "nodes/common/io/file.h"
#include "nodes/common/json.h"

namespace flowtrain::hugging_face {

using Json = nlohmann::json;

/// The whole of config.json, or a table in it. A key that is null counts as absent. Refusals are UsageErrors.
class ConfigFile {
 public:
  /// `json` is the content of `file`, or the table under `prefix`, which is dotted and ends with a dot.
  ConfigFile(Path file, Json json, std::string prefix = "")
      : file_(std::move(file)), json_(std::move(json)), prefix_(std::move(prefix)) {}

  Json get(const char* key, const Json& fallback = {}) const;
  ConfigFile table(const char* key) const;
  /// A whole number from 1 to `most`.
  int64_t count(const char* key, int64_t most, const Json& fallback = {}) const;
  /// A number from 0 up.
  double real(const char* key, const Json& fallback = {}) const;
  /// One of `values`, of which the first is the default.
  Json one_of(const char* key, const std::vector<Json>& values) const;
  /// `supported` completes "flowtrain supports".
  [[noreturn]] void refuse(const char* key, const std::string& supported) const;

 private:
  Path file_;
  Json json_;
  std::string prefix_;
};

}  // namespace flowtrain::hugging_face
