#include "nodes/formats/hugging_face/config_file.h"

#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/text/wording.h"

namespace flowtrain::hugging_face {

Json read_json_object(const Path& file) {
  Json json = Json::parse(limits::read_json_text(file, limits::settings_bytes), nullptr, false);
  if (!json.is_object())
    throw std::runtime_error(file.string() + " is cut short, or not JSON.\n  Copy or download it again.");
  return json;
}

ConfigFile::ConfigFile(const Path& file, std::string way_out)
    : ConfigFile(file, read_json_object(file), std::move(way_out)) {}

void ConfigFile::refuse_unread(bool (*harmless)(const std::string& key)) const {
  for (const auto& [key, value] : json_.items()) {
    if (read_.contains(key) || harmless(key) || value.empty() || value == false) continue;
    throw UsageError(
        fmt::format("{}: flowtrain does not know the key {}{}, and would ignore it.\n  If it does not change what the "
                    "model computes, remove it from a copy of the file.",
                    file_.string(), prefix_, key));
  }
}

Json ConfigFile::get(const char* key, const Json& fallback) const {
  read_.insert(key);
  return json_.contains(key) && !json_[key].is_null() ? json_[key] : fallback;
}

ConfigFile ConfigFile::table(const char* key) const {
  if (!get(key, Json::object()).is_object()) refuse(key, "a table");
  ConfigFile inner(file_, get(key, Json::object()), way_out_);
  inner.prefix_ = prefix_ + key + ".";
  return inner;
}

int64_t ConfigFile::count(const char* key, int64_t most, const Json& fallback) const {
  const Json value = get(key, fallback);
  if (!value.is_number_integer() || value < 1 || value > most) refuse(key, "a whole number from 1 to " + grouped(most));
  return value;
}

double ConfigFile::real(const char* key, const Json& fallback) const {
  if (!get(key, fallback).is_number() || get(key, fallback) < 0) refuse(key, "a number from 0 up");
  return get(key, fallback);
}

Json ConfigFile::one_of(const char* key, const std::vector<Json>& values) const {
  std::vector<std::string> names;
  for (const Json& value : values) {
    if (get(key, values[0]) == value) return value;
    names.push_back(value.dump());
  }
  refuse(key, (values.size() > 1 ? "one of " : "only ") + listed(names));
}

void ConfigFile::refuse(const char* key, const std::string& supported) const {
  const Json value = get(key);
  throw UsageError(fmt::format("{}: {}{} is {}, and flowtrain supports {}.\n  {}.", file_.string(), prefix_, key,
                               value.is_null()     ? "missing"
                               : value.is_object() ? "set"
                                                   : value.dump(),
                               supported, way_out_));
}

}  // namespace flowtrain::hugging_face
