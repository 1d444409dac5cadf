#pragma once

// report.json.

#include <optional>

#include "nodes/common/io/file.h"
#include "nodes/store/run_state.h"

namespace flowtrain {

struct Report {
  std::string status;  ///< "finished", "interrupted" or "failed".
  std::string reason;  ///< "until", "signal", "error" or "trainer".
  std::string error;
  std::map<std::string, Account> data;
  std::map<std::string, uint64_t> dropped_later;  ///< By reason.
  const RunState* run = nullptr;                  ///< None where nothing was trained.
  std::optional<Progress> fed;                    ///< To an outside trainer.
  Scores test;
  std::map<std::string, std::string> bleu_tokenizers;  ///< By the held-out set's key.
};

std::string to_json(const Report& report);

/// Whether the file is the report of a run that finished at this step.
bool reports_finish(const Path& path, int64_t step);
/// Whether the file is the report of a run that failed for a loss, a gradient or a weight that was not finite.
bool reports_divergence(const Path& path);

}  // namespace flowtrain
