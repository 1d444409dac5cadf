#pragma once

// These functions give the JSON form of what more than one kind of state holds. Reading throws
// nlohmann::json::exception.

#include <nlohmann/json_fwd.hpp>

#include "nodes/corpus/blocks.h"
#include "nodes/curriculum/bookmark.h"
#include "nodes/store/model_spec.h"

namespace flowtrain {

void to_json(nlohmann::json& json, const Account& account);
void from_json(const nlohmann::json& json, Account& account);
void to_json(nlohmann::json& json, const Bookmark& bookmark);
void from_json(const nlohmann::json& json, Bookmark& bookmark);
void to_json(nlohmann::json& json, const ModelSpec& spec);
/// Also throws LaterFormat, or an error that completes a sentence which begins with the file's name.
void from_json(const nlohmann::json& json, ModelSpec& spec);

/// The spec of a checkpoint that was written before checkpoints had one, in its stored form. It is null if the
/// fingerprint has no model.
nlohmann::json spec_in_fingerprint(const std::map<std::string, std::string>& fingerprint);

}  // namespace flowtrain
