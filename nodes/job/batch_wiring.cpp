#include "nodes/job/batch_wiring.h"

#include "nodes/batching/sentencepiece_vocabulary.h"

namespace flowtrain {
namespace {

template <class Block, class Tasks>
graph::Stream<Batch> wire(Pipeline& pipeline, graph::Stream<Block> input, Tasks tasks,
                          std::span<const Dataset> datasets, const Vocabularies* vocabularies,
                          const Batcher::Options& options) {
  // Four bytes a token, and as much again for the index and for growing.
  const BatchOptions& batch = options.batch;
  const int64_t most_tokens = options.stage_tokens.empty() ? batch.tokens : std::ranges::max(options.stage_tokens);
  const int64_t pool_tokens = std::max(batch.pool, std::min(most_tokens, batch.sequences * batch.length));
  pipeline.reserve(pool_tokens * 8 * (pipeline.job().model->has_source() ? 2 : 1), "pools of batches",
                   "lower batch.pool");

  // The training data has one of each, however many datasets it is made of.
  graph::Graph& graph = pipeline.graph();
  graph::NodeSpec tokenizer = pipeline.parallel_spec("tokenize", datasets.front());
  if (!datasets.front().held_out()) tokenizer.label.clear();
  const auto tokens =
      graph::stateful(graph, tokenizer, input, std::move(tasks),
                      [vocabularies](const TokenizeTask& task) { return tokenize(*vocabularies, task); });
  return graph::merge<TokenBlock>(graph, pipeline.spec("batch", tokenizer.label), {tokens}, Batcher(datasets, options));
}

}  // namespace

graph::Stream<Batch> wire_batches(Pipeline& pipeline, graph::Stream<MixedBlock> input, const Vocabularies* vocabularies,
                                  const Batcher::Options& options) {
  // Held-out sets share these.
  for (const VocabularyOptions& vocabulary : pipeline.job().vocabularies) {
    if (vocabulary.kind != VocabularyOptions::Kind::sentencepiece) continue;
    pipeline.reserve(sentencepiece_cache_bytes(), "the tokenizer's cache");
  }
  return wire(pipeline, input, TrainingTasks(options.start.bookmark), pipeline.job().data, vocabularies, options);
}

graph::Stream<Batch> wire_batches(Pipeline& pipeline, graph::Stream<RecordBlock> input, const Dataset& dataset,
                                  const Vocabularies* vocabularies, const Batcher::Options& options) {
  return wire(pipeline, input, HeldOutTasks(dataset), {&dataset, 1}, vocabularies, options);
}

}  // namespace flowtrain
