#pragma once

// These functions give the JSON form of what more than one kind of state holds. Reading throws
// nlohmann::json::exception.

#include <nlohmann/json_fwd.hpp>

#include "nodes/corpus/blocks.h"
#include "nodes/curriculum/bookmark.h"

namespace flowtrain {

void to_json(nlohmann::json& json, const Account& account);
void from_json(const nlohmann::json& json, Account& account);
void to_json(nlohmann::json& json, const Bookmark& bookmark);
void from_json(const nlohmann::json& json, Bookmark& bookmark);

}  // namespace flowtrain
