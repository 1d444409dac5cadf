#include "nodes/wiring/mix.h"

#include "nodes/batching/tokenize.h"
#include "nodes/corpus/riders.h"
#include "nodes/curriculum/prefixing.h"

#include "nodes/inference/text_decoder.h"
#include "nodes/vocabulary/sentencepiece/vocabulary.h"
#include "nodes/wiring/records.h"

namespace flowtrain {
namespace {

using Records = graph::Stream<RecordBlock>;

Records wire_without_riders(Pipeline& pipeline, const Dataset& dataset, Records records) {
  const graph::NodeSpec spec = pipeline.spec("filter", dataset.label() + ".riders");
  return graph::parallel_map(pipeline.graph(), spec, records, [](RecordBlock block) {
    remove_riders(block);
    return block;
  });
}

/// The mix comes before the modifiers and the tokenize node, so a stage that counts tokens has its records tokenized
/// twice.
Records wire_sizes(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset, Records records) {
  const Job& job = pipeline.job();
  graph::NodeSpec spec = pipeline.spec("tokenize", dataset.label() + ".count");
  spec.workers = pipeline.parallel_spec("tokenize", dataset).workers;
  BatchOptions batch = job.batch;
  batch.tokens = job.most_batch_tokens();
  const TokenizeOptions options{reading_of(job.model.value()), dataset.marks, {batch}};
  return graph::parallel_map(pipeline.graph(), spec, records, [&workspace, &dataset, options](RecordBlock block) {
    std::optional<RecordBlock> tagged;
    if (!dataset.prefixes.empty()) add_prefixes(tagged.emplace(block), dataset.prefixes);
    block.sizes = sizes_of(workspace.vocabularies, options, tagged ? *tagged : block);
    return block;
  });
}

}  // namespace

graph::Stream<MixedBlock> wire_mix(Pipeline& pipeline, const Workspace& workspace, Mixer::Options options) {
  const Job& job = pipeline.job();
  const std::vector<Stage>& stages = job.plan.stages;
  options.start.lanes.resize(job.data.size());
  options.block_bytes = pipeline.mixed_block_bytes();
  // With the end known, no dataset works ahead of it.
  const uint64_t end = std::isinf(options.epochs) ? UINT64_MAX : static_cast<uint64_t>(std::ceil(options.epochs));
  std::vector<graph::Stream<RecordBlock>> inputs;
  for (size_t index = 0; index < job.data.size(); ++index) {
    const Bookmark::Lane& lane = options.start.lanes[index];
    const Epochs epochs{lane.epoch, epochs_needed(stages, options.start, index, end)};
    inputs.push_back(wire_ordered_records(pipeline, workspace, job.data[index], epochs, lane.record));
    if (job.data[index].keeps_riders) inputs.back() = wire_without_riders(pipeline, job.data[index], inputs.back());
    if (std::ranges::any_of(stages,
                            [&](const Stage& stage) { return stage.counts_tokens() && stage.shares[index] > 0; }))
      inputs.back() = wire_sizes(pipeline, workspace, job.data[index], inputs.back());
  }

  const auto mixed =
      graph::merge<RecordBlock>(pipeline.graph(), pipeline.spec("mix"), inputs, Mixer(job.data, stages, options));
  const bool has_prefixes = !std::ranges::all_of(job.data, &Prefixes::empty, &Dataset::prefixes);
  if (std::ranges::all_of(stages, &Modifiers::empty, &Stage::modifiers) && !has_prefixes) return mixed;
  const size_t vocabularies =
      std::ranges::count_if(job.modifier_files, [](const auto& file) { return !file.first.starts_with("data."); });
  if (vocabularies > 0) pipeline.reserve(vocabularies * sentencepiece_cache_bytes(), "the modifiers' vocabularies");
  graph::NodeSpec modifier = pipeline.spec("modify");
  modifier.workers = pipeline.parallel_spec("modify", job.data.front()).workers;
  return graph::parallel_map(pipeline.graph(), modifier, mixed, [&job, has_prefixes](MixedBlock block) {
    block = modify_block(job.plan.stages, job.seed, std::move(block));
    if (has_prefixes) add_prefixes(block.records, job.data);
    return block;
  });
}

}  // namespace flowtrain
