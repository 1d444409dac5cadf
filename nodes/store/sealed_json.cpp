#include "nodes/store/sealed_json.h"

#include "nodes/common/io/checksum.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/version.h"

namespace flowtrain {
namespace {

/// The checksum is of the text with these digits in its place.
constexpr std::string_view blank_checksum = "0000000000000000";

size_t place_of_checksum(const std::string& text) {
  const std::string_view key = "\n \"checksum\": \"";
  const size_t found = text.find(key);
  if (found == std::string::npos) throw std::runtime_error("is damaged: it has no checksum");
  return found + key.size();
}

}  // namespace

std::string seal(nlohmann::json json, int format) {
  json["format"] = format;
  json["written_by"] = program_version();
  json["checksum"] = blank_checksum;
  std::string text = json.dump(1) + "\n";
  return text.replace(place_of_checksum(text), blank_checksum.size(), to_hex(checksum(text)));
}

nlohmann::json unseal(std::string text, int newest_format) {
  limits::check_json_depth(text);
  nlohmann::json json = nlohmann::json::parse(text);
  text.replace(place_of_checksum(text), blank_checksum.size(), blank_checksum);
  if (json.at("checksum") != to_hex(checksum(text))) throw std::runtime_error("is damaged: its checksum is wrong");
  if (json.at("format") > newest_format)
    throw LaterFormat(json["format"].dump(), newest_format, json.value("written_by", ""));
  return json;
}

}  // namespace flowtrain
