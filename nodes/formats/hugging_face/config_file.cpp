#include "nodes/formats/hugging_face/config_file.h"

#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/common/text/wording.h"
#include "nodes/formats/hugging_face/architecture.h"

namespace flowtrain::hugging_face {

Json ConfigFile::get(const char* key, const Json& fallback) const {
  return json_.contains(key) && !json_[key].is_null() ? json_[key] : fallback;
}

ConfigFile ConfigFile::table(const char* key) const {
  if (!get(key, Json::object()).is_object()) refuse(key, "a table");
  return {file_, get(key, Json::object()), prefix_ + key + "."};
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
  std::string shapes;
  for (const Architecture& architecture : architectures())
    shapes += fmt::format("{}{}'s", shapes.empty() ? "" : " or ", architecture.title);
  const Json value = get(key);
  throw UsageError(fmt::format("{}: {}{} is {}, and flowtrain supports {}.\n  Name a model of {} shape.",
                               file_.string(), prefix_, key,
                               value.is_null()     ? "missing"
                               : value.is_object() ? "set"
                                                   : value.dump(),
                               supported, shapes));
}

}  // namespace flowtrain::hugging_face
