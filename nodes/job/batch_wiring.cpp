#include "nodes/job/batch_wiring.h"

#include "nodes/batching/sentencepiece_vocabulary.h"

namespace flowtrain {

graph::Stream<Batch> wire_batches(Pipeline& pipeline, graph::Stream<RecordBlock> input, const Dataset& dataset,
                                  bool announce, const Vocabularies* vocabularies, const Batcher::Options& options) {
  // Four bytes a token, and as much again for the index and for growing.
  const BatchOptions& batch = options.batch;
  const int64_t pool_tokens = std::max(batch.pool, std::min(batch.tokens, batch.sequences * batch.length));
  pipeline.reserve(pool_tokens * 8 * (pipeline.job().model->has_source() ? 2 : 1), "pools of batches",
                   "lower batch.pool");

  for (const VocabularyOptions& vocabulary : pipeline.job().vocabularies) {
    // Held-out sets share the training data's caches.
    if (dataset.held_out() || vocabulary.kind != VocabularyOptions::Kind::sentencepiece) continue;
    pipeline.reserve(sentencepiece_cache_bytes(), "the tokenizer's cache");
  }

  // The training data has one of each, however many datasets it is made of.
  graph::Graph& graph = pipeline.graph();
  graph::NodeSpec tokenizer = pipeline.parallel_spec("tokenize", dataset);
  if (!dataset.held_out()) tokenizer.label.clear();
  const auto tokens =
      graph::stateful(graph, tokenizer, input, RecordSeeker(Tally(dataset, announce), options.start.record),
                      [vocabularies](const TokenizeTask& task) { return tokenize(*vocabularies, task); });
  return graph::merge<TokenBlock>(graph, pipeline.spec("batch", tokenizer.label), {tokens}, Batcher(dataset, options));
}

}  // namespace flowtrain
