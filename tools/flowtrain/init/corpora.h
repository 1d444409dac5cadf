#pragma once

// These functions make the corpora of the samples that `init` writes. Each gives the same bytes every time.

#include <string>
#include <utility>
#include <vector>

namespace flowtrain {

/// The path and the content of each file.
using SampleFiles = std::vector<std::pair<std::string, std::string>>;

// The task of these four is to turn dates that are written out in words into ISO 8601.
SampleFiles translation_corpus();
SampleFiles distillation_corpus();
SampleFiles pretraining_corpus();
SampleFiles chat_corpus();

/// Makes pages with the faults of a crawl: menus, spam, scripts, copies and near copies.
SampleFiles cleaning_corpus();

}  // namespace flowtrain
