#pragma once

// Reads a model's config.json by type, and refuses by its key whatever flowtrain cannot take.

#include <set>

#include "nodes/common/io/file.h"
#include "nodes/common/json.h"

namespace flowtrain::hugging_face {

using Json = nlohmann::json;

/// The whole of config.json, or a table in it. A key that is null counts as absent. Refusals are UsageErrors.
class ConfigFile {
 public:
  /// Reads a file that holds one object. `way_out` ends each refusal.
  ConfigFile(const Path& file, std::string way_out);
  /// `json` is the content of `file`.
  ConfigFile(Path file, Json json, std::string way_out)
      : file_(std::move(file)), json_(std::move(json)), way_out_(std::move(way_out)) {}

  /// Whether the key is there, even as null.
  bool has(const char* key) const { return json_.contains(key); }

  Json get(const char* key, const Json& fallback = {}) const;
  ConfigFile table(const char* key) const;
  /// A whole number from 1 to `most`.
  int64_t count(const char* key, int64_t most, const Json& fallback = {}) const;
  /// A number from 0 up.
  double real(const char* key, const Json& fallback = {}) const;
  /// One of `values`, of which the first is the default.
  Json one_of(const char* key, const std::vector<Json>& values) const;
  /// Refuses any key that nothing has read, unless it is off or empty, or `harmless` says that it changes nothing.
  void refuse_unread(bool (*harmless)(const std::string& key)) const;

  /// `supported` completes "flowtrain supports".
  [[noreturn]] void refuse(const char* key, const std::string& supported) const;

 private:
  Path file_;
  Json json_;
  std::string way_out_;
  std::string prefix_;  ///< A table's dotted name, with a dot at its end.
  mutable std::set<std::string> read_;
};

/// Reads a small file of JSON that must hold an object.
Json read_json_object(const Path& file);

}  // namespace flowtrain::hugging_face
