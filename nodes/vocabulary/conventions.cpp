#include "nodes/vocabulary/conventions.h"

#include <fmt/format.h>

#include <algorithm>

#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/version.h"
#include "nodes/vocabulary/bpe/tokenizer_json.h"

namespace flowtrain {
namespace {

constexpr int conventions_version = 1;
constexpr const char* conventions_file = "tokens.json";
constexpr const char* origin_prefix = "origin.";

nlohmann::json json_of(const PieceSettings& pieces) {
  nlohmann::json json{
      {"prefix", space_prefix_names.at(static_cast<size_t>(pieces.prefix.value_or(SpacePrefix::never)))},
      {"end_token", pieces.end},
      {"added_tokens", nlohmann::json::array()}};
  for (const AddedToken& token : pieces.added) {
    json["added_tokens"].push_back({{"id", token.id},
                                    {"content", token.text},
                                    {"special", token.special},
                                    {"lstrip", token.strips_left},
                                    {"rstrip", token.strips_right}});
  }
  return json;
}

PieceSettings piece_settings_of(const nlohmann::json& json) {
  PieceSettings pieces{.end = json.at("end_token")};
  for (size_t index = 0; index < space_prefix_names.size(); ++index) {
    if (json.at("prefix") == space_prefix_names.at(index)) pieces.prefix = static_cast<SpacePrefix>(index);
  }
  for (const nlohmann::json& item : json.at("added_tokens"))
    pieces.added.push_back(bpe::read_added_token(std::min(item.at("id").get<int32_t>(), bpe::most_tokens), item));
  return pieces;
}

}  // namespace

std::map<std::string, std::string> files_of(const Conventions& conventions) {
  if (!conventions.start && conventions.stops.empty() && conventions.chat.source.empty() &&
      conventions.origin_files.empty())
    return {};
  nlohmann::json json{{"format", conventions_version},
                      {"stop_tokens", conventions.stops},
                      {"chat_template", conventions.chat.source},
                      {"variables", conventions.chat.variables},
                      {"origin_files", nlohmann::json::array()}};
  if (conventions.start) json["start_token"] = *conventions.start;
  if (!conventions.banned.empty()) json["banned_tokens"] = conventions.banned;
  if (conventions.needs_languages) json["needs_languages"] = true;
  if (conventions.pieces.prefix) json["sentencepiece"] = json_of(conventions.pieces);
  std::map<std::string, std::string> files;
  for (const auto& [name, content] : conventions.origin_files) {
    json["origin_files"].push_back(name);
    files[origin_prefix + name] = content;
  }
  files[conventions_file] = json.dump(1) + "\n";
  return files;
}

bool holds_conventions(const std::string& name) { return name == conventions_file || name.starts_with(origin_prefix); }

std::optional<Conventions> read_stored_conventions(const Path& folder, bool with_origin_files) {
  const Path file = folder / conventions_file;
  if (!std::filesystem::exists(file)) return std::nullopt;
  try {
    const auto json = nlohmann::json::parse(limits::read_json_text(file, limits::settings_bytes));
    if (json.at("format") > conventions_version)
      throw std::runtime_error(file.string() + " " + LaterFormat(json["format"].dump(), conventions_version).what());
    Conventions conventions{.stops = json.at("stop_tokens"), .chat = {json.at("chat_template"), json.at("variables")}};
    if (json.contains("start_token")) conventions.start = json["start_token"].get<int32_t>();
    conventions.banned = json.value("banned_tokens", std::vector<int32_t>());
    conventions.needs_languages = json.value("needs_languages", false);
    if (json.contains("sentencepiece")) conventions.pieces = piece_settings_of(json["sentencepiece"]);
    for (const nlohmann::json& item : with_origin_files ? json.at("origin_files") : nlohmann::json::array()) {
      const std::string name = Path(item.get<std::string>()).filename();
      conventions.origin_files[name] = read_file(folder / (origin_prefix + name), limits::vocabulary_bytes);
    }
    return conventions;
  } catch (const nlohmann::json::exception&) {
    throw std::runtime_error(file.string() + " is damaged.\n  Restore it from a copy, or take another checkpoint.");
  }
}

}  // namespace flowtrain
