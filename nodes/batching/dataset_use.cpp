#include "nodes/batching/dataset_use.h"

#include <fmt/format.h>

#include "nodes/common/log.h"
#include "nodes/corpus/dataset.h"

namespace flowtrain {

void warn_of_uneven_tokens(const DatasetUses& uses, std::span<const Dataset> datasets) {
  const double tokens = tokens_of(uses);
  double records = 0;
  for (const DatasetUse& use : uses) records += use.records;
  for (size_t index = 0; index < uses.size() && tokens > 0; ++index) {
    // A rare dataset's few records say little of its lengths.
    const double share = uses[index].records / records;
    if (share < 0.05 || 4 * uses[index].tokens / tokens >= share) continue;
    return log::warning(
        fmt::format("{} gives {:.3g}% of the mix's records, but only {:.2g}% of its tokens.\n  If the weights are "
                    "meant for tokens, "
                    "set mix_by = \"tokens\" in the stage. If not, mix_by = \"records\" ends this warning.",
                    datasets[index].key(), 100 * share, 100 * uses[index].tokens / tokens));
  }
}

}  // namespace flowtrain
