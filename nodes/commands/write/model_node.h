#pragma once

// The model of a `[translate]` or a `[score]` is loaded here, once for each device, and run on the job's portions.

#include <list>
#include <mutex>

#include "nodes/commands/use/loaded_model.h"
#include "nodes/store/journal.h"
#include "nodes/wiring/writing.h"

namespace flowtrain {

class ModelNode {
 public:
  /// Loads the model of the job, which must outlive the node. `journal` is the file that keeps its results.
  ModelNode(const Job& job, const ModelNodeOptions& options, const Path& journal);

  /// With `score.keep`, scores all of the job's records, to find the least score that is kept.
  void find_least_score(const Workspace& workspace, gpu::Machines& machines);

  /// Passes a portion through the model. As many threads as there are devices may call it at once.
  DatasetBlock apply(Portion portion, const std::stop_token& interrupt);

 private:
  std::string results_for(const Portion& portion, const std::stop_token& interrupt);

  const Job& job_;
  const ModelNodeOptions& options_;
  std::string identity_;            ///< All that the results depend on, beside the records.
  std::optional<Journal> journal_;  ///< None for a job that cannot resume.
  std::shared_ptr<const ShortlistTable> shortlist_;
  int64_t least_score_ = INT64_MIN;
  std::mutex mutex_;
  std::list<LoadedModel> idle_;
};

}  // namespace flowtrain
