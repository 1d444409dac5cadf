#pragma once

// A run's report.json says how the run ended, what became of its data, and how it scored. These functions write its
// text, and read back how a run ended.

#include <optional>

#include "nodes/common/io/file.h"
#include "nodes/store/run_state.h"

namespace flowtrain {

/// What a stage has trained on, or is expected to.
struct StageReport {
  struct Part {
    std::string dataset;
    double share_of_tokens = 0;
    std::optional<double> epochs;  ///< None while the dataset's length is not known.
  };

  std::string name;
  std::optional<int64_t> steps;  ///< None, as `tokens` is, for a stage whose end is not known.
  std::optional<int64_t> tokens;
  std::vector<Part> data;
};

/// A line for each stage, and one for each of its datasets.
std::string describe(const std::vector<StageReport>& stages);

struct Report {
  std::string status;  ///< "finished", "interrupted" or "failed".
  std::string reason;  ///< "until", "signal", "error" or "trainer".
  std::string error;
  std::map<std::string, Account> data;
  std::map<std::string, uint64_t> dropped_later;  ///< How many records were dropped after the mix, by reason.
  const RunState* run = nullptr;                  ///< None where nothing was trained.
  std::optional<Progress> fed;                    ///< How much was fed to an outside trainer.
                                /// The files that a `[write]` has made whole, by path, with their records.
  std::vector<std::pair<std::string, uint64_t>> files;
  Scores test;
  uint64_t cut = 0;                                    ///< How many records a `[translate]` has cut for their length.
  std::map<std::string, std::string> bleu_tokenizers;  ///< The name of BLEU's tokenizer, by the held-out set's key.
  std::vector<StageReport> stages;
  std::string samples;  ///< The outputs of this start's last validation, as the log has them. Only the page shows them.
};

std::string to_json(const Report& report);

/// Whether the file is the report of a run that finished at this step.
bool reports_finish(const Path& path, int64_t step);
/// Whether the file is the report of a run that failed for a loss, a gradient or a weight that was not finite.
bool reports_divergence(const Path& path);

}  // namespace flowtrain
