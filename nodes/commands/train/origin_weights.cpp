#include "nodes/commands/train/origin_weights.h"

#include <fmt/format.h>

#include <algorithm>

#include "nodes/common/errors.h"
#include "nodes/formats/hugging_face/cache.h"

namespace flowtrain {

std::optional<SavedModel> open_origin(const Job& job, const RunState& state) {
  if (!job.origin) return std::nullopt;
  if (state.progress.steps == 0) return load_weights_of(job.origin->folder);
  if (job.model.value().lora.rank == 0) return std::nullopt;

  // The base may have moved to where the job now says, or the origin may have trained on and left it where it was.
  const ModelSpec::Base& base = state.spec->base;
  std::string cause;
  for (const Path& place : {Path(base.place), job.origin->folder}) {
    try {
      SavedModel model = load_weights_of(place);
      if (hash_of(model.weights) == base.hash) return model;
      if (cause.empty()) cause = place.string() + " now has other weights";
    } catch (const std::runtime_error&) {
      if (cause.empty()) cause = place.string() + " can no longer be read";
    }
  }
  throw UsageError(
      fmt::format("model.from: the checkpoint has only adapters, and their base {}.\n  Name the model that the run "
                  "began from, or begin anew with --restart.",
                  cause));
}

ModelSpec::Base base_of(const Job& job, const SavedModel& origin) {
  if (origin.config.lora.rank > 0)
    return {origin.spec.base.place, origin.spec.base.hash.empty() ? hash_of(origin.weights) : origin.spec.base.hash};
  const bool cached = hugging_face::names_cached_model(job.from) && job.origin && job.origin->folder == origin.folder;
  return {cached ? job.from : origin.folder, hash_of(origin.weights)};
}

void grow_embeddings(std::vector<gpu::LazyTensor>& weights, int64_t rows) {
  for (gpu::LazyTensor& table : weights) {
    const bool of_tokens =
        table.name == "embedding.weight" || table.name == "source_embedding.weight" || table.name == "output.weight";
    if ((!of_tokens && table.name != "output.bias") || table.shape.at(0) >= rows) continue;
    const int64_t cols = of_tokens ? table.cols() : 1;
    std::vector<double> sums(cols);
    table.for_each_piece([&](int64_t /*first*/, std::span<float> values) {
      for (size_t place = 0; place < values.size(); ++place) sums[place % cols] += values[place];
    });
    table.read = [old = table, sums, cols](int64_t first, std::span<float> values) {
      const int64_t known = std::clamp<int64_t>(old.size() - first, 0, std::ssize(values));
      if (known > 0) old.read(first, values.first(known));
      for (int64_t place = known; place < std::ssize(values); ++place)
        values[place] = static_cast<float>(sums[place % cols] / static_cast<double>(old.shape[0]));
    };
    table.shape[0] = rows;
  }
}

}  // namespace flowtrain
