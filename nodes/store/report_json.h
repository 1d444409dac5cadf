#pragma once

// The JSON outputs share these helpers. This header brings in a heavy one, so include it from source files only.

#include "nodes/common/json.h"
#include "nodes/corpus/blocks.h"
#include "nodes/scoring/scores.h"

namespace flowtrain {

struct StageReport;

using ReportJson = nlohmann::ordered_json;

ReportJson json_of(const Account& account);
ReportJson json_of(const std::vector<StageReport>& stages);
ReportJson json_of(const Scores& scores);
/// The JSON as indented text, with a final newline. Bytes that are not UTF-8, as a file's name may have, become U+FFFD.
std::string text_of(const ReportJson& json);

}  // namespace flowtrain
